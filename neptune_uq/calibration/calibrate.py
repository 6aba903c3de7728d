"""Calibration: the posterior of a model's inputs, and of its error, given measurements."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from neptune_uq.calibration.diagnostics import GOOD_R_HAT
from neptune_uq.calibration.identifiability import identifiability_notes, unidentified
from neptune_uq.calibration.laplace import laplace
from neptune_uq.calibration.learnt import TOLERATED, PosteriorQuestion, predicting
from neptune_uq.calibration.likelihood import Likelihood
from neptune_uq.calibration.measurements import POSITION, STD, Measurements, measurements_in, read_columns
from neptune_uq.calibration.modular import modular
from neptune_uq.calibration.predictions import at_places, misfit_chance, places_in, predictions
from neptune_uq.calibration.problem import (
    chosen_embedded,
    chosen_parameters,
    likelihood_of,
    proposals_within,
    require_continuous,
)
from neptune_uq.calibration.reference import reference_measurements
from neptune_uq.calibration.results import Calibration
from neptune_uq.calibration.sampler import Draws, Sampler
from neptune_uq.calibration.search import require_finite
from neptune_uq.calibration.summary import names_and_units, physical, prior_quantiles, summarised
from neptune_uq.calibration.tangent import linearised
from neptune_uq.core.arrays import Array
from neptune_uq.core.calls import uses_only
from neptune_uq.core.errors import StudyError, located
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Count, Names, Positive, checks, chosen_names, method
from neptune_uq.core.outputs import Output
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.core.table_samples import table_file
from neptune_uq.learning.rounds import first_size
from neptune_uq.learning.route import Learnt, learn
from neptune_uq.sampling.ensemble import Ensemble, as_ensemble
from neptune_uq.surrogates.true_model import held_out_variances, joint_usage, surrogate_in, true_model, varying

# Measurements that the calibrated model would match this seldom are reported as a misfit.
MISFIT = 1e-3
# A reference has no noise; this share of its spread keeps the likelihood finite where no parameter has an effect.
REFERENCE_NOISE = 0.01


@method
def calibrate(
    source: Ensemble | Surrogate,
    /,
    *,
    measurements: Path | Mapping[str, Any] | None = None,
    parameters: Names = None,
    outputs: Names = None,
    noise: Positive | Mapping[str, Positive | list[list[float]]] | None = None,
    discrepancy: Literal["modular", "bayesian"] | None = None,
    embedded: Names = None,
    error_priors: Mapping[str, Any] | None = None,
    reference: Mapping[str, Any] | None = None,
    reference_samples: Count = 24,
    predict: Path | Mapping[str, Any] | None = None,
    ignore: Sequence[str] = (),
    algorithm: Literal["mcmc", "laplace"] = "mcmc",
    effective_samples: Count = 2000,
    walkers: Annotated[int, Ge(4)] | None = None,
    max_proposals: Count = 500_000,
    direct: bool | None = None,
    budget: Positive | None = None,
    batch: Count | None = None,
    checks: Count | Literal[0] | None = None,
    seed: int | None = None,
    ensemble: Ensemble | None = None,
) -> Calibration:
    """Infer inputs from measurements: posterior, MAP, maximum likelihood, evidence and predictions.

    The inputs' distributions are the priors. A later step takes the posterior with `inputs = "STEP"`.

    Args:
        measurements: A table, or its columns by name. A column named after an input is a setting of the experiment,
            one named after an output holds measured values, "OUTPUT_std" their standard deviations, and "position"
            the place along a field. `{ file = "m.csv", decimal = "," }` also takes `separator`, `header` and `sheet`.
        parameters: The inputs to calibrate; by default, every uncertain one that is not a setting. Other uncertain
            inputs widen the posterior, and keep their priors afterwards. With none, [], the model is held at its
            inputs' medians and only its bias is learnt.
        outputs: The measured outputs to use. Default: all.
        noise: The standard deviation of the noise, for all outputs or by name. It is inferred if not given.
            By name it may be the covariance matrix of the measurements' errors, `{ y = [[1, 0.9], [0.9, 1]] }`.
        discrepancy: Add a Gaussian process for the model's bias. "bayesian" samples its amplitude and lengths with
            the parameters; "modular" estimates them first, which is quicker.
        embedded: Parameters that carry the model's error as a random spread, so that every output inherits it.
        error_priors: A value or a distribution for "OUTPUT.noise", "OUTPUT.discrepancy", "OUTPUT.length.SETTING" or
            "PARAMETER.spread", in place of the wide default.
        reference: A more expensive fidelity, whose runs take the place of `measurements`.
        reference_samples: The number of those runs.
        predict: A table of settings and positions at which to predict the measured outputs.
        ignore: Columns of the tables to leave out, such as a shot number.
        algorithm: "mcmc" samples the posterior. "laplace" takes it as Gaussian about its mode, in far fewer runs, and
            does not converge where it is not.
        effective_samples: The least effective sample size of every unknown.
        walkers: The number of chains. Default: 16 on a model and 32 on a surrogate, or more with many unknowns.
        max_proposals: The most points that the sampler tries. Each costs a run for each setting.
        direct: Whether to work on the model itself, or on a surrogate that is learnt from few runs. By default a
            surrogate, unless the model is vectorised, the algorithm is "laplace", or none proves good enough.
        budget: The most to spend on learning or on sampling, in cost units.
        batch: That learning's rounds are multiples of this many runs. By default, as many as the workers hold at once,
            if that is over 32.
        checks: The fewest new runs of the true model behind a posterior found on a surrogate; 0 for none.
        seed: The seed, when the source is a surrogate.
        ensemble: The true model, when the source is a surrogate.

    Example:
        >>> model = uq.Ensemble(lambda x: {"y": 2 * x["k"]}, uq.Inputs(k=uq.Normal(mean=0, std=10)), workers=0)
        >>> found = uq.calibrate(model, measurements={"y": [3.9, 4.1]}, noise=0.1, algorithm="laplace")
        >>> round(found.parameters["k"].mean, 2), round(found.parameters["k"].std, 3)
        (2.0, 0.035)
    """
    view = as_ensemble(source, seed)
    rng, inputs, surrogate = view.rng("calibrate"), view.inputs, surrogate_in(view)
    expensive = None
    if reference is not None:
        names = chosen_parameters(inputs, parameters or embedded or [])
        carriers = chosen_embedded(inputs, embedded, names)
        if (expensive := true_model(view, ensemble) if surrogate else view) is None:
            raise StudyError("a reference is a fidelity of the true model. Pass that model as ensemble.")
        data = reference_measurements(
            expensive, reference, names, outputs or (list(surrogate.outputs) if surrogate else None), reference_samples
        )
        if carriers and noise is None:
            noise = {name: REFERENCE_NOISE * observed.scale for name, observed in data.observed.items()}
    else:
        data = _measured(view, measurements, outputs, ignore)
        names = chosen_parameters(inputs, parameters, list(data.settings))
        carriers = chosen_embedded(inputs, embedded, names)
    uses_only(data.observed)
    if not names and not discrepancy and parameters is None:
        raise StudyError("no input is left to calibrate. Name uncertain inputs as parameters, or add a discrepancy.")
    places = None
    if predict is not None:
        with located("predict"):
            places = places_in(read_columns(predict, inputs, view.model.outputs, ignore), data, inputs)
            varying(view, places.ranges())
    unchecked = checks == 0 or direct or true_model(view, ensemble) is None
    likelihood = likelihood_of(
        view,
        data,
        parameters=names,
        noise=noise,
        discrepancy=discrepancy,
        embedded=carriers,
        error_priors=error_priors or {},
        floors=held_out_variances(surrogate) if unchecked else {},
    )

    def prepared(likelihood: Likelihood) -> Likelihood:
        return modular(likelihood, rng) if discrepancy == "modular" and likelihood.errors.dimension else likelihood

    own, model = likelihood.forward.view, None if unchecked else true_model(likelihood.forward.view, ensemble)
    elsewhere, learnt = None, Learnt()
    if likelihood.free:
        direct = True if direct is None and algorithm == "laplace" and not (surrogate or view.offline) else direct
        question = PosteriorQuestion(likelihood, prepared)
        question.reserved = first_size(question.inputs) * places.experiments if places else 0
        learnt = learn(question, own, model, direct=direct, budget=budget, batch=batch, checks=checks)
    elif model:
        # With no input free there is one run of each experiment, and no need of a surrogate.
        likelihood = replace(likelihood, forward=replace(likelihood.forward, view=model))
    tempered, cheap = learnt.finding.answer if learnt.finding else None, bool(surrogate or learnt.fits)
    final = tempered.likelihood if tempered else prepared(likelihood)
    if algorithm == "laplace" or not final.dimension:
        draws = _gaussian_draws(final, max(effective_samples, 4000), rng)
    else:
        count = max(walkers or (min(max(32, effective_samples // 150), 512) if cheap else 16), 2 * final.dimension + 2)
        most = max_proposals if cheap else min(max_proposals, proposals_within(learnt.left, final, budget))
        start = tempered and tempered.populations[-1]
        start = start if start and start.power == 1 and len(start.points) >= count else None
        sampler = Sampler(final, final.dimension, count, most, rng)
        draws = sampler.sample(effective_samples, lambda w: _announce(view, final, w), start)

    w = draws.some(1000 if cheap else 400, rng)
    fit_error, in_evidence = tempered.errors(w, rng) if tempered else (0.0, 0.0)
    if places is not None:
        elsewhere = at_places(final, places)
        elsewhere = predicting(elsewhere, model or own, w, rng) if tempered else elsewhere
    # The Gaussian was found on the model's tangent, and so is all that is said of it.
    gaussian, centre = algorithm == "laplace" and bool(final.dimension), draws.pooled.mean(axis=0)
    nearby = linearised(final, centre) if gaussian else final
    lost = unidentified(nearby, draws.pooled, rng)
    unknowns, height = summarised(final, draws, centre[None] if gaussian else w[:100], lost, gaussian)
    prior = final.forward.prior
    columns = [column for name in names for column in prior.columns[prior.slices[name]]]
    chains = physical(final, draws.pooled).T.reshape(final.dimension, *draws.points.shape[:2])
    realised = prior.from_normal(final.realised(draws.pooled, rng))
    notes = [*learnt.notes, *_convergence_notes(draws, list(unknowns))]
    notes += identifiability_notes({name: others for name, others in lost.items() if name in columns})
    if (chance := misfit_chance(nearby, w[:200])) < MISFIT:
        notes.append(
            f"The model cannot match the measurements within their noise (chance {chance:.1g}), so these intervals are "
            'too narrow. Check the noise, or add discrepancy = "bayesian".'
        )
    if learnt.converged and fit_error > 2 * TOLERATED:
        notes.append("The chains went where the surrogate has too few runs. Repeat the step with more `checks`.")
    if surrogate and unchecked:
        notes.append("The surrogate's held-out error was added to the noise.")
    return Calibration(
        method="calibrate",
        algorithm=algorithm,
        outputs=predictions(nearby, w, rng),
        predictions=predictions(final, w, rng, elsewhere) if elsewhere else {},
        parameters={name: unknowns[name] for name in columns},
        nuisances={name: unknowns[name] for name in prior.columns if name not in columns},
        errors={name: unknowns[name] for name in final.errors.columns},
        fixed_errors=dict(final.errors.fixed),
        log_evidence=draws.log_evidence,
        log_evidence_error=math.hypot(draws.evidence_error, in_evidence),
        max_log_likelihood=height,
        check=learnt.record,
        draws=dict(zip(unknowns, chains)),
        prior=inputs,
        prior_draws=prior_quantiles(final),
        calibrated={name: realised[:, prior.slices[name]] for name in names},
        converged=draws.converged and learnt.converged and fit_error <= 2 * TOLERATED,
        notes=tuple(notes),
        declared_outputs=view.model.outputs,
        **joint_usage(view, model, expensive if surrogate else None),
    )


@checks(calibrate)
def _check(
    source: Any, /, *, measurements: Any, reference: Any, discrepancy: Any, embedded: Names, **keys: Any
) -> None:
    if (measurements is None) == (reference is None):
        raise StudyError('give either measurements = "FILE.csv", or a more expensive fidelity as reference.')
    if discrepancy and embedded:
        raise StudyError("discrepancy and embedded are two accounts of one error. Give one of them.")
    if not isinstance(source, Ensemble):
        return
    inputs, declared, settings = source.inputs, source.model.outputs, list[str]()
    if measurements is not None:
        with located("measurements"):
            data = measurements_in(read_columns(measurements, inputs, declared, keys["ignore"]), inputs, declared)
        settings = list(data.settings)
    names = chosen_parameters(
        inputs, keys["parameters"] if reference is None else keys["parameters"] or embedded or [], settings
    )
    chosen_embedded(inputs, embedded, names)
    require_continuous(Inputs(**{name: inputs.uncertain[name] for name in names}))


def _measured(view: Ensemble, table: Any, outputs: Names, ignore: Sequence[str]) -> Measurements:
    with located("measurements"):
        columns = read_columns(table, view.inputs, view.model.outputs, ignore)
        known = {*view.inputs.entries, *view.model.outputs, POSITION}
        if isinstance(table_file(table), os.PathLike) and any(name.removesuffix(STD) not in known for name in columns):
            # A plain function declares no outputs, so one run shows how it spells them.
            spelt = dict.fromkeys(view.evaluate(view.inputs.median()).outputs, Output()) | view.model.outputs
            columns = read_columns(table, view.inputs, spelt, ignore)
        data = measurements_in(columns, view.inputs, view.model.outputs)
    kept = chosen_names(outputs, data.observed, "measured output")
    return replace(data, observed={name: data.observed[name] for name in kept})


def _gaussian_draws(likelihood: Likelihood, count: int, rng: np.random.Generator) -> Draws:
    """Return draws from the Laplace approximation; with no unknowns at all, it is exact."""
    if not likelihood.dimension:
        require_finite(height := likelihood(np.zeros((1, 0))))
        return Draws(np.zeros((1, count, 0)), float(height[0]), 0.0)
    gaussian, log_evidence, faults = laplace(likelihood, rng)
    # In opposite pairs, so that their mean is the mode.
    offsets = gaussian.draw(-(-count // 2), rng) - gaussian.means
    points = gaussian.means + np.vstack([offsets, -offsets])
    return Draws(points[None], log_evidence, math.nan, converged=not faults, faults=tuple(faults))


def _announce(view: Ensemble, likelihood: Likelihood, w: Array) -> None:
    x = physical(likelihood, w[:: 1 + len(w) // 500])
    view.announce({name: (at.mean(), 2 * at.std()) for name, at in zip(names_and_units(likelihood), x.T[:6])})


def _convergence_notes(draws: Draws, names: list[str]) -> list[str]:
    notes = [f'{fault} Use algorithm = "mcmc".' for fault in draws.faults]
    if draws.diagnostics and not draws.converged:
        r_hat, effective = draws.diagnostics.r_hat, draws.diagnostics.bulk
        notes.append(
            f"The chains have not converged: R-hat is {r_hat.max():.3f} for {names[r_hat.argmax()]} (it should be "
            f"below {GOOD_R_HAT}), and the least effective sample size is {effective.min():.0f}. Raise "
            "max_proposals, or fix inputs that do not matter."
        )
    return notes
