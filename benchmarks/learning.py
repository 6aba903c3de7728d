"""Answers from few runs, under default settings: python benchmarks/learning.py [failure] [posterior] [design] ...

SEEDS in the environment sets the number of seeds. docs/benchmarks.md says which problems led to changes.
"""

from measuring import row, run, seeds  # isort: skip
import numpy as np
from scipy.stats import norm

import neptune_uq as uq
from bounds import FUNCTIONS, reference

SEEDS = range(seeds(20))
ROOT2, ROOT3 = np.sqrt([2, 3])


def normal(mean=0, std=1):
    return uq.Normal(mean=mean, std=std)


def lognormal(mean, std):
    variance = np.log1p((std / mean) ** 2)
    return uq.LogNormal(median=mean * np.exp(-variance / 2), log_std=np.sqrt(variance))


def uniform(low, high):
    return uq.Uniform(low=low, high=high)


def ensemble(function, distributions, seed, vectorized=False):
    """By default the model is not vectorised, as an expensive one is not."""
    inputs = uq.Inputs(**{f"x{k}": distribution for k, distribution in enumerate(distributions)})
    model = uq.Model(lambda x: {"y": function(*(x[name] for name in inputs.uncertain))}, vectorized=vectorized)
    return uq.Ensemble(model, inputs, seed=seed, workers=0)


def least(*values):
    return np.minimum.reduce(np.broadcast_arrays(*values))


def rp38(a, b, c, d, e, f, g):
    ratio = (d**2 - 4 * e * f * g**2 + d * (f + 4 * e + 2 * f * g)) / (d * e * (d + f + 2 * f * g))
    return 15.59e4 - a * b**3 / (2 * c**3) * ratio


def rp55(a, b):
    return np.minimum(0.2 + 0.6 * (a - b) ** 4 - abs(a - b) / ROOT2, 5 / ROOT2 - 2.2 - abs(a - b))


def rp91(a, b, c, d, e):
    linear = 0.847 + 0.96 * b + 0.986 * c - 0.216 * d + 0.077 * b**2 + 0.11 * c**2 + 7 / 378 * d**2
    first = linear - c * b - 0.106 * b * d - 0.11 * c * d
    second = 84000 * a / np.sqrt(c**2 + d**2 - c * d + 3 * e**2) - 1
    return least(first, second, 84000 * a / abs(d) - 1)


def oscillator(m, c1, c2, r, t, force):
    rate = np.sqrt((c1 + c2) / m)
    return 3 * r - abs(2 * force / (m * rate**2) * np.sin(rate * t / 2))


TWO = [normal()] * 2
# TNO's black-box reliability challenge (2019), and the oscillator of Echard, Gayton and Lemaire (2011).
LIMIT_STATES = {
    "RP14": (
        lambda a, b, c, d, e: a - 32 / (np.pi * b**3) * np.sqrt(c**2 * d**2 / 16 + e**2),
        [
            uniform(70, 80),
            normal(39, 0.1),
            uq.Gumbel(mode=1342.5, scale=272.9),
            normal(400, 0.1),
            normal(25e4, 35e3),
        ],
    ),
    "RP22": (lambda a, b: 2.5 - (a + b) / ROOT2 + 0.1 * (a - b) ** 2, TWO),
    "RP24": (lambda a, b: 2.5 - 0.2357 * (a - b) + 0.00463 * (a + b - 20) ** 4, [normal(10, 3)] * 2),
    "RP25, a corner": (lambda a, b: np.maximum(a**2 - 8 * b + 16, b - 16 * a + 32), TWO),
    "RP31": (lambda a, b: 2 - b + 256 * a**4, TWO),
    "RP33, two regions": (lambda a, b, c: np.minimum(3 * ROOT3 - a - b - c, 3 - c), [normal()] * 3),
    "RP35, three regions": (lambda a, b: np.minimum(2 - b + np.exp(-0.1 * a**2) + (0.2 * a) ** 4, 4.5 - a * b), TWO),
    "RP38": (rp38, [normal(m, 0.1 * m) for m in (350, 50.8, 3.81, 173, 9.38, 33.1, 0.036)]),
    "RP53": (lambda a, b: np.sin(2.5 * a) + 2 - (a**2 + 4) * (b - 1) / 20, [normal(1.5), normal(2.5)]),
    "RP55, four strips": (rp55, [uniform(-1, 1)] * 2),
    "RP57, corner and island": (
        lambda a, b: np.minimum(np.maximum(3 - a**2 + b**3, 2 - a - 8 * b), (a + 3) ** 2 + (b + 3) ** 2 - 4),
        TWO,
    ),
    "RP75, two regions": (lambda a, b: 3 - a * b, TWO),
    "RP77, a jump": (
        lambda a, b, c: np.where(c <= 5, a - b - c, c - b),
        [normal(10, 0.5), normal(), normal(4)],
    ),
    "RP89, three regions": (lambda a, b: np.minimum(8 - a**2 - b, 6 - a / 5 - b), TWO),
    "RP91, three modes": (
        rp91,
        [normal(0.07433, 0.005), normal(0.1, 0.01), normal(13, 60), normal(4751, 48), normal(-684, 11)],
    ),
    "RP107, ten inputs": (lambda *x: 5 * np.sqrt(10) - sum(x), [normal()] * 10),
    "a corner in three inputs": (lambda a, b, c: np.maximum(np.maximum(1.5 - a, 1.2 - b), 1 - c), [normal()] * 3),
    "oscillator": (
        oscillator,
        [normal(1, 0.05), normal(1, 0.1), normal(0.1, 0.01), normal(0.5, 0.05), normal(1, 0.2), normal(1, 0.2)],
    ),
}
# The correction by weighted runs was tried out on some of those. These were first run after it was finished.
LATER_LIMIT_STATES = {
    "RP8": (
        lambda a, b, c, d, e, f: a + 2 * b + 2 * c + d - 5 * e - 5 * f,
        [lognormal(120, 12)] * 4 + [lognormal(50, 10), lognormal(40, 8)],
    ),
    "RP28, two regions": (lambda a, b: a * b - 146.14, [normal(78064, 11710), normal(0.0104, 0.00156)]),
    "RP110, two kinked regions": (
        lambda a, b: np.minimum(np.where(a <= 3.5, 0.85 - 0.1 * a, 4 - a), np.where(b <= 2, 2.3 - b, 0.5 - 0.1 * b)),
        TWO,
    ),
    "RP111, four regions": (lambda a, b: 12.5 - abs(a * b), TWO),
    "a parallel system in five inputs": (
        lambda a, b, c, d, e: -least(a + b - 2.677, b + c - 2.5, c + d - 2.323, d + e - 2.25),
        [normal()] * 5,
    ),
    "a jump between regimes": (lambda a, b: np.where(a > 1.2, 2 - b, 3.8 - b - 0.3 * a), TWO),
    "a curved jump": (lambda a, b, c: 3.4 - a - 1.5 * (b * b + c > 4), [normal()] * 3),
    "a series system in five inputs": (
        lambda a, b, c, d, e: least(4.5 - a - b, 4.8 - b + c * d / 4 - e, 3.4 + d),
        [normal()] * 5,
    ),
}


def failure(problems=LIMIT_STATES):
    """each reference is direct importance sampling to 1%; a wrong answer's interval misses it"""
    row("problem", "probability", "median runs", "held", "wrong, conv.", "unconverged", "direct")
    table = []
    for name, problem in problems.items():
        keys = {"output": "y", "below": 0}
        exact = uq.reliability(ensemble(*problem, 999, True), rtol=0.01, budget=2e6, population=5000, **keys)["y"]
        results = [uq.reliability(ensemble(*problem, seed), **keys) for seed in SEEDS]
        held = np.array([r["y"].interval[0] <= exact.probability <= r["y"].interval[1] for r in results])
        runs, converged, direct = np.array([(r.evaluations, r.converged, not r["y"].check) for r in results]).T
        table.append(own := np.array([runs, held, ~held & (converged > 0), 1 - converged, direct]))
        row(name, exact.probability, int(np.median(runs)), *own[1:].sum(axis=1))
    every = np.hstack(table)
    row(f"all {every.shape[1]}", "", int(np.median(every[0])), *every[1:].sum(axis=1))


def later_failure():
    """the same, on problems that played no part in any choice"""
    failure(LATER_LIMIT_STATES)


def filled():
    """rounds and runs on a few workers, and with the batch that 512 ranks give; one seed"""
    row("problem", "rounds", "runs", "on 512 ranks", "runs")
    for name in "RP14", "RP35, three regions", "RP57, corner and island", "a corner in three inputs":
        models = [(ensemble(*LIMIT_STATES[name], 0), batch) for batch in (None, 511)]
        checks = [uq.reliability(model, output="y", below=0, batch=batch)["y"].check for model, batch in models]
        row(name, *(count for check in checks for count in (check.rounds, check.runs)))


def grid(low, high, count):
    return np.linspace(low, high, count)


# The forms of NIST's nonlinear regressions, with about their certified values, settings and residual spreads.
REGRESSIONS = {
    "DanWood": (lambda t, a, b: a * t**b, grid(1.3, 1.7, 6), [0.769, 3.86], 0.033),
    "Misra1b": (lambda t, a, b: a * (1 - (1 + b * t / 2) ** -2), grid(77, 760, 14), [338, 3.9e-4], 0.079),
    "Chwirut2": (lambda t, a, b, c: np.exp(-a * t) / (b + c * t), grid(0.5, 6, 54), [0.167, 5.17e-3, 0.0122], 3.2),
    "Rat42": (lambda t, a, b, c: a / (1 + np.exp(b - c * t)), grid(9, 79, 9), [72.5, 2.62, 0.0674], 1.16),
    "Rat43": (
        lambda t, a, b, c, d: a / (1 + np.exp(b - c * t)) ** (1 / d),
        grid(1, 15, 15),
        [700, 5.28, 0.76, 1.28],
        28,
    ),
    "MGH09": (
        lambda t, a, b, c, d: a * (t**2 + t * b) / (t**2 + t * c + d),
        np.geomspace(0.0625, 4, 11),
        [0.193, 0.191, 0.123, 0.136],
        0.0066,
    ),
    "Kirby2": (
        lambda t, a, b, c, d, e: (a + b * t + c * t**2) / (1 + d * t + e * t**2),
        grid(10, 370, 151),
        [1.67, -0.139, 2.6e-3, -1.72e-3, 2.17e-5],
        0.16,
    ),
    "Gauss1, one peak and a slope": (
        lambda t, a, b, c, d, e, f, g: a * np.exp(-b * t) + c * np.exp(-(((t - d) / e) ** 2)) + f + g * t,
        grid(1, 250, 125),
        [98.8, 0.0105, 100.5, 67.5, 23.1, 5, 0.02],
        2.3,
    ),
}


def moments(result):
    return np.array([[parameter.mean, parameter.std] for parameter in result.parameters.values()]).T


def posterior():
    """made-up data, unknown noise, priors from 0.5 to 2 times the truth; right is within 0.2 std and 20% of MCMC"""
    row("problem", "MCMC runs", "median runs", "most", "right", "wrong, conv.", "unconverged", "worst mean")
    for name, (form, t, truth, noise) in REGRESSIONS.items():
        data = {"y": [form(t, *truth) + noise * np.random.default_rng(0).normal(size=len(t))]}
        priors = [uniform(*sorted([value / 2, 2 * value])) for value in truth]

        def curve(*x, form=form, t=t):
            return form(t, *(np.asarray(value)[..., None] for value in x))

        exact = uq.calibrate(ensemble(curve, priors, 999, True), measurements=data, effective_samples=5000)
        results = [uq.calibrate(ensemble(curve, priors, seed), measurements=data) for seed in SEEDS]
        (mean, std), found = moments(exact), np.array([moments(result) for result in results])
        shifts = np.abs((found[:, 0] - mean) / std).max(axis=1)
        right = (shifts <= 0.2) & (np.abs(found[:, 1] / std - 1).max(axis=1) <= 0.2)
        runs, converged = np.array([(result.evaluations, result.converged) for result in results]).T
        counts = right.sum(), (~right & (converged > 0)).sum(), (1 - converged).sum()
        direct = f"{exact.evaluations}{'' if exact.converged else ', unmixed'}"
        row(f"{name} ({len(truth)})", direct, int(np.median(runs)), runs.max(), *counts, float(shifts.max()))


def cantilever(w, t, R, E, X, Y):
    stress = (600 * Y / (w * t * t) + 600 * X / (w * w * t)) / R - 1
    return {"stress": stress, "displacement": 4e6 / (E * w * t) * np.hypot(Y / t**2, X / w**2) / 2.2535 - 1}


def design():
    """Dakota's cantilever, whose published optimum at 0.00135 is 9.52; failures are over the number allowed"""
    random = {"R": normal(4e4, 2e3), "E": normal(2.9e7, 1.45e6), "X": normal(500, 100), "Y": normal(1000, 100)}
    row("allowed", "median runs", "most", "least area", "most", "worst failing", "converged")
    for allowed in 0.00135, 1e-6:
        limits = [{"quantity": name, "at_most": 0, "probability": 1 - allowed} for name in ("stress", "displacement")]
        table = []
        for seed in SEEDS:
            model = uq.Ensemble(lambda x: cantilever(**x), uq.Inputs(w=2.0, t=2.0, **random), seed=seed, workers=0)
            found = uq.optimise(model, variables={"w": (1, 4), "t": (1, 4)}, minimise="w * t", constraints=limits)
            w, t = found.design.values()
            a, b = 600 / (w * t * t), 600 / (w * w * t)
            stress = norm.sf((4e4 - 1000 * a - 500 * b) / np.sqrt(2e3**2 + (100 * a) ** 2 + (100 * b) ** 2))
            built = uq.Ensemble(uq.Model(lambda x: cantilever(**x), vectorized=True), uq.Inputs(w=w, t=t, **random))
            bent = uq.reliability(built, output="displacement", above=0, rtol=0.03)["displacement"].probability
            table.append([found.evaluations, w * t, max(stress, bent) / allowed, found.converged])
        runs, areas, failing, converged = np.array(table).T
        sizes = int(np.median(runs)), int(runs.max()), f"{areas.min():.3f}", f"{areas.max():.3f}"
        row(f"{allowed:g}, {len(table)} seeds", *sizes, failing.max(), int(converged.sum()))


def bounds():
    """the functions of bounds.py; a bound holds if it is within its stated error, and 0.2% of the range"""
    row("function", "median runs", "held", "wrong, conv.", "unconverged", "direct")
    for name, problem in FUNCTIONS.items():
        (function, dimension, low, high), exact = problem, reference(*problem)
        box = [uq.Interval(low=low, high=high)] * dimension
        models = (ensemble(lambda *x, f=function: f(np.array([x]))[0], box, seed) for seed in SEEDS)
        results = [uq.evidence(model, output="y") for model in models]
        held = np.array([np.abs(r["y"].bounds - exact).max() <= r["y"].error + 0.002 * np.ptp(exact) for r in results])
        runs, converged, direct = np.array([(r.evaluations, r.converged, not r.check) for r in results]).T
        row(
            name, int(np.median(runs)), held.sum(), (~held & (converged > 0)).sum(), (1 - converged).sum(), direct.sum()
        )


if __name__ == "__main__":
    run(failure, later_failure, filled, posterior, design, bounds)
