"""How a function that makes a plan becomes a public method, with the keywords that all estimators share."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from neptune_uq.core.errors import StudyError
from neptune_uq.core.method import checks, keyword_parameters, method
from neptune_uq.estimators.first_round import first_runs
from neptune_uq.estimators.given import from_given_runs
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.loop import EstimatorLoop, Strategy
from neptune_uq.estimators.on_surrogate import with_its_error
from neptune_uq.estimators.result import EstimatorResult
from neptune_uq.estimators.summary import result_of
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.sources.source import AnySource, Source


def estimator(choose: Callable[..., Strategy]) -> Callable[..., EstimatorResult]:
    """Declare an estimator: `def name(ensemble, goal, /, *, own: Type = default) -> Strategy`, which runs nothing.

    Its docstring has an `Args:` section last.
    """
    name, shared, own = choose.__name__, keyword_parameters(Goal), keyword_parameters(choose)

    def parted(keywords: Mapping[str, Any]) -> tuple[Goal, dict[str, Any]]:
        options = {key: value for key, value in keywords.items() if key in own}
        return Goal(**{key: value for key, value in keywords.items() if key in shared}), options

    def strategy_for(ensemble: Ensemble, goal: Goal, options: Mapping[str, Any]) -> Strategy:
        strategy = choose(ensemble, goal, **options)
        if not (strategy.plan.size or goal.has_tolerance or goal.budget):
            raise StudyError(f"give {'samples, ' * ('samples' in own)}rtol, atol or budget, to say when to stop.")
        return strategy

    def run(given: AnySource, /, **keywords: Any) -> EstimatorResult:
        goal, options = parted(keywords)
        source = Source.of(given, goal.seed)
        if source.ensemble is None:
            return from_given_runs(name, source, goal, options)
        strategy = strategy_for(source.ensemble, goal, options)
        if source.surrogate:
            strategy = Strategy(with_its_error(strategy.plan, source.surrogate, source.ensemble.inputs))
        loop = EstimatorLoop(source.ensemble, goal, fitted=bool(goal.control_variate) and not source.surrogate)
        return result_of(name, *loop.run(strategy))

    def check(given: Any, /, **keywords: Any) -> None:
        goal, options = parted(keywords)
        if isinstance(given, Ensemble):
            # It refuses a budget that cannot pay for them.
            first_runs(strategy_for(given, goal, options).plan, goal, given.model)

    parameters = shared | own
    source = inspect.Parameter("source", inspect.Parameter.POSITIONAL_ONLY, annotation=AnySource)
    run.__signature__ = inspect.Signature([source, *parameters.values()], return_annotation=EstimatorResult)  # type: ignore[attr-defined]
    run.__annotations__ = {"source": AnySource, "return": EstimatorResult} | {
        k: p.annotation for k, p in parameters.items()
    }
    text, _, own_help = (inspect.getdoc(choose) or "").partition("Args:")
    run.__doc__ = f"{text}Args:{(inspect.getdoc(Goal) or '').partition('Args:')[2]}{own_help}"
    run.__name__, run.__qualname__, run.__module__ = name, name, choose.__module__
    declared = method(run)
    checks(declared)(check)
    return declared
