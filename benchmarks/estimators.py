"""Estimators: python benchmarks/estimators.py [cost] [call] [coverage] [stopping] [allocation] [plasma] ..."""

import itertools
import time
import warnings
from functools import cache, partial

from measuring import coverage_table, judged, misses_of, over_seeds, row, run, seeds, statistics_of, timed  # isort: skip
import numpy as np
from scipy import stats

import ladder_problems as ladders
import multilevel_problems as problems
import neptune_uq as uq
from neptune_kernels import ScrapeOffLayer
from neptune_kernels.problems import Monomials
from neptune_uq.estimators.schemes import blue_scheme

COSTS = 4.0 ** np.arange(5)
FLUX = "effective_heat_flux"
TEXTBOOK = {"design": "random", "control_variate": False}
reference = cache(problems.reference)


def tolerance(problem, runs):
    """The half-width that MLBLUE, given the true covariance for nothing, reaches for the cost of some fine runs."""
    covariance = reference(problem)[1][None]
    variance = blue_scheme(covariance / covariance[0, -1, -1], lambda members: COSTS @ members).variance(covariance)
    return 1.96 * np.sqrt(variance / (runs * COSTS[-1]))


def repeated(method, problem, atol, count, **options):
    """Return each seed's cost, and its estimate's (value, low, high) less the finest level's mean."""
    options |= {"extrapolate": False} if method is uq.mlmc else {}
    results = [method(problems.ensemble(problem, seed), atol=atol, **options) for seed in range(count)]
    misses = np.transpose([(result["y"].mean, *result["y"].interval) for result in results]) - reference(problem)[0]
    return np.array([result.cost for result in results]), misses


def qmcpy_cost(problem, atol):
    """Return the cost and RMS error of QMCPy's MLQMC, with its best first level, replications and first size."""
    import qmcpy

    inputs = problems.INPUTS[problem]

    class Level(qmcpy.integrand.abstract_integrand.AbstractIntegrand):
        def __init__(self, sampler, first, level=0):
            self.sampler, self.true_measure, self.first, self.level = sampler, qmcpy.Uniform(sampler), first, level
            self.multilevel, self.cost = True, COSTS[first + level] + COSTS[first + level - 1] * (level > 0)
            super().__init__(dimension_indv=(2,), dimension_comb=(2,), parallel=False)

        def g(self, t, **_):
            x = inputs.unpack(inputs.from_unit(t.reshape(-1, inputs.dimension)))
            fine = problem(x, level=self.first + self.level)["y"]
            coarse = problem(x, level=self.first + self.level - 1)["y"] if self.level else 0 * fine
            return np.reshape([coarse, fine], (2, *t.shape[:-1]))

        def _spawn(self, level, sampler):
            return Level(sampler, self.first, level)

        def _dimension_at_level(self, level):
            return inputs.dimension

    class Unbiased(qmcpy.CubMLQMC):
        def _update_bias_estimate(self, data):
            data.bias_estimate = 0.0

    def cost(first, replications, size, seed):
        # It holds the replicates' variance, not their mean's, to half the square of this.
        rmse = atol / stats.t.ppf(0.975, replications - 1) * np.sqrt(2 * (replications - 1))
        net = qmcpy.DigitalNetB2(inputs.dimension, replications=replications, seed=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            level = Level(net, first)
            # The rule needs a coarse and a fine value, yet its constructor refuses an integrand with two.
            level.d_indv = ()
            rule = Unbiased(level, rmse_tol=rmse, n_init=size, levels_min=4 - first, levels_max=4 - first)
            level.d_indv = (2,)
            value, data = rule.integrate()
        return data.cost_level.sum(), float(value) - reference(problem)[0]

    tunings = itertools.product((0, 1, 2), (8, 16), (2, 4))
    tried = np.array([[cost(*tuning, seed) for seed in range(4)] for tuning in tunings])
    # A tuning counts only if it meets the tolerance, which on an indicator it does not.
    found = [(runs[:, 0].mean(), np.sqrt(np.mean(runs[:, 1] ** 2))) for runs in tried]
    return min(((cost, error) for cost, error in found if error <= atol), default=(np.nan, np.nan))


def cost():
    """cost to MLBLUE's half-width over MLBLUE's own, pilots counted; and RMS errors over that half-width"""
    row("problem, fine runs", "mlmc", "worst/median", "its error", "QMCPy", "its error", "textbook", "plain MC")
    ratios = []
    for problem, runs in itertools.product(problems.INPUTS, (300, 3000)):
        atol, budget = tolerance(problem, runs), runs * COSTS[-1]
        ours, (errors, *_) = repeated(uq.mlmc, problem, atol, seeds(20))
        theirs, their_error = qmcpy_cost(problem, atol)
        textbook = repeated(uq.mlmc, problem, atol, seeds(20), **TEXTBOOK)[0].mean()
        mc = (1.96 / atol) ** 2 * reference(problem)[1][-1, -1] * COSTS[-1]
        own = ours.mean() / budget, ours.max() / np.median(ours), np.sqrt(np.mean(errors**2)) / atol
        row(f"{problem.__name__}, {runs}", *own, theirs / budget, their_error / atol, textbook / budget, mc / budget)
        ratios.append(ours.mean() / theirs)
    row("over QMCPy, geometric mean", stats.gmean(ratios, nan_policy="omit"))


def call():
    """the European call's fine-grid limit to atol = 0.04"""
    results = [uq.mlmc(problems.call_ensemble(seed), atol=0.04) for seed in range(seeds(20))]
    costs = [result.cost for result in results]
    held = [low <= problems.CALL.mean <= high for low, high in (result["y"].interval for result in results)]
    row("mean cost, greatest, coverage", np.mean(costs), max(costs), np.mean(held))


@cache
def exact(problem, limit):
    """Five statistics of a problem's fine-grid limit, or of its finest level, from a million Sobol points."""
    inputs, engine = ladders.INPUTS[problem], stats.qmc.Sobol(ladders.INPUTS[problem].dimension, rng=0)
    settings = dict.fromkeys(ladders.AXES) if problem is ladders.decay else {"level": None if limit else 3}
    draws = (inputs.unpack(inputs.from_unit(engine.random(2**14))) for _ in range(64))
    return statistics_of(np.concatenate([problem(x, **settings)["y"] for x in draws]))


def coverage():
    """coverage / median half-width in RMS errors, for budgets of about 25 and 100 finest runs"""
    absorber, ignition, particles = ladders.absorber, ladders.ignition, ladders.particles
    cases = [(uq.mlmc, absorber), (uq.mlmc, ignition), (uq.mlmc, particles), (uq.mimc, ladders.decay)]
    cases += [(uq.mfmc, absorber), (uq.acv, particles), (uq.mlblue, ignition)]

    def case(method, problem, budget):
        wanted, label = exact(problem, method in (uq.mlmc, uq.mimc)), f"{method.__name__}, {problem.__name__}, {budget}"

        def once(seed):
            return misses_of(method(ladders.ladder(problem, seed), budget=budget, statistics=list(wanted))["y"], wanted)

        return label, np.moveaxis(over_seeds(label, once, 400), 0, -1)

    coverage_table(case(method, problem, budget) for method, problem in cases for budget in (1600, 6400))


def stopping():
    """the mean's coverage and median half-width in RMS errors, when each step stops as soon as it meets a tolerance"""

    def once(method, problem, rtol, seed):
        found = method(ladders.ladder(problem, seed), rtol=rtol)["y"]
        return misses_of(found, {"mean": exact(problem, method is uq.mlmc)["mean"]})[0]

    for method, problem, rtol in [
        (uq.mc, ladders.absorber, 0.01),
        (uq.mc, ladders.ignition, 0.02),
        (uq.auto, ladders.particles, 0.005),
        (uq.mlmc, ladders.ignition, 0.08),
    ]:
        label = f"{method.__name__}, {problem.__name__}, {rtol}"
        row(label, *judged(*over_seeds(label, partial(once, method, problem, rtol), 400).T))


def allocation():
    """MLBLUE's allocation for the monomials at budget 100, with whole sample counts"""
    from pyapprox.optimization.minimize.scipy.slsqp import ScipySLSQPOptimizer
    from pyapprox.statest.groupacv.allocation import GroupACVAllocationOptimizer
    from pyapprox.statest.groupacv.mlblue import MLBLUEEstimator
    from pyapprox.statest.statistics import MultiOutputMean
    from pyapprox.util.backends.numpy import NumpyBkd

    covariance, costs = Monomials().covariance, 10.0 ** np.arange(-4, 1)

    def variance(members, counts):
        information = np.zeros((5, 5))
        for group, count in zip(members, counts):
            information[np.ix_(group, group)] += count * np.linalg.inv(covariance[np.ix_(group, group)])
        return np.linalg.pinv(information, hermitian=True)[-1, -1]

    def theirs():
        statistic = MultiOutputMean(1, NumpyBkd())
        statistic.set_pilot_quantities(covariance[::-1, ::-1].copy())
        estimator = MLBLUEEstimator(statistic, costs[::-1].copy())
        found = GroupACVAllocationOptimizer(estimator, ScipySLSQPOptimizer(maxiter=1000)).optimize(100.0)
        return [4 - np.asarray(subset) for subset in estimator._subsets], found.npartition_samples

    scheme, ours = timed(lambda: blue_scheme(covariance[None] / covariance[-1, -1], lambda members: costs @ members))
    found, seconds = timed(theirs)
    row("", "variance", "seconds", "times ours")
    row("ours", variance(scheme.members, np.floor(100 * scheme.counts)), ours)
    row("PyApprox, SLSQP", variance(*found), seconds, seconds / ours)


def plasma():
    """CPU seconds, fitting included, to rtol 1% on the plasma model; plain MC's is predicted"""
    ScrapeOffLayer().prepare()
    tiers = [
        {"dim": 1, "ns": 32, "nr": 8},
        {"dim": 2, "ns": 16, "nr": 8},
        {"dim": 2, "ns": 32, "nr": 16},
        {"dim": 3, "ns": 32, "nr": 16, "ny": 8},
    ]
    row("", "value", "half-width", "cost", "seconds", "plain MC", "times less")
    for label, method, fidelities, options in [
        ("mlmc to 128x64", uq.mlmc, None, {"rtol": 0.01}),
        ("its std", uq.mlmc, None, {"rtol": 0.01, "statistics": "std"}),
        ("its probability", uq.mlmc, None, {"budget": 20_000, "statistics": "probability > 8"}),
        ("mfmc at 32x16x8", uq.mfmc, tiers, {"rtol": 0.01}),
        ("textbook mlmc", uq.mlmc, None, {"rtol": 0.01, **TEXTBOOK}),
    ]:
        ensemble, begun = uq.Ensemble(uq.Model(ScrapeOffLayer, fidelities=fidelities), seed=11), time.process_time()
        result = method(ensemble, outputs=FLUX, **options)
        found, middle = result[FLUX][options.get("statistics", "mean")], time.process_time()
        ensemble.sample(100)
        plain = (time.process_time() - middle) / 100 * (1.96 * result[FLUX].std / found.sampling_error) ** 2
        savings = () if "statistics" in options else (plain, plain / (middle - begun))
        row(label, found.value, found.error, result.cost, middle - begun, *savings)


def plasma_coverage():
    """mlmc on 16x8 and 32x16 to rtol 5%, against a run to rtol 0.3%"""
    model = uq.Model(ScrapeOffLayer, fidelities=ScrapeOffLayer.fidelities[:2])
    exact = uq.mlmc(uq.Ensemble(model, seed=10**6), outputs=FLUX, rtol=0.003)[FLUX].mean
    runs = [
        uq.mlmc(uq.Ensemble(model, seed=seed), outputs=FLUX, rtol=0.05)[FLUX].interval for seed in range(seeds(400))
    ]
    row("reference, and coverage", exact, np.mean([low <= exact <= high for low, high in runs]))


if __name__ == "__main__":
    run(cost, call, coverage, stopping, allocation, plasma, plasma_coverage)
