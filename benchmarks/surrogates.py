"""Surrogates: python benchmarks/surrogates.py [pce] [evaluation] [sobol] [kriging] [smolyak] [g_function]"""

import warnings

from measuring import row, run, timed  # isort: skip
import numpy as np
from numpy.polynomial import legendre
from scipy.stats import qmc

import neptune_uq as uq
from neptune_kernels.problems import Borehole, GFunction, Ishigami
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.index_sets import degree_set
from neptune_uq.numerics.nested_grids import NestedGrid, rules_of, smolyak_nodes
from neptune_uq.numerics.pick_freeze import PickFreeze, hybrids, picks
from neptune_uq.numerics.shares import Reference

SEEDS = 3
BOREHOLE = np.array(
    [[0.05, 100, 63070, 990, 63.1, 700, 1120, 9855], [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045]]
)


def ishigami(u):
    return Ishigami()(dict(zip(Ishigami.inputs.columns, np.pi * (2 * u.T - 1))))["y"]


def borehole(u):
    return Borehole()(dict(zip(Borehole.inputs.columns, (BOREHOLE[0] + u * np.diff(BOREHOLE, axis=0)).T)))["y"]


def exponential(u):
    return np.exp((2 * u - 1) @ (0.5 / np.arange(1, u.shape[1] + 1)))


def field(u):
    s = np.linspace(0, 1, 200)
    return np.exp(0.3 * (2 * u - 1) @ (np.cos(np.pi * np.outer(np.arange(8), s)) / np.arange(1, 9)[:, None]))


def from_uqtestfuns(name):
    import uqtestfuns

    function = getattr(uqtestfuns, name)()
    marginals = function.prob_input.marginals
    return lambda u: function(np.column_stack([m.icdf(column) for m, column in zip(marginals, u.T)])), len(marginals)


def unit_inputs(dimension):
    return uq.Inputs(u=uq.Uniform(low=0, high=1, size=dimension))


def error(predicted, exact):
    return np.linalg.norm(np.reshape(predicted, exact.shape) - exact) / np.linalg.norm(exact - exact.mean(axis=0))


def openturns_fit(u, y, degree):
    import openturns as ot
    import openturns.experimental

    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * u.shape[1])
    size = basis.getEnumerateFunction().getBasisSizeFromTotalDegree(degree)
    law = ot.JointDistribution([ot.Uniform(-1, 1)] * u.shape[1])
    settings = basis, size, "Cholesky", ot.CorrectedLeaveOneOut()
    algorithm = ot.experimental.SparseExpansion(2 * u - 1, y.reshape(len(u), -1), law, *settings)
    algorithm.run()
    model = algorithm.getResult().getMetaModel()
    return lambda points: np.array(model(2 * points - 1))


def sklearn_fit(u, y, degree):
    from sklearn.linear_model import OrthogonalMatchingPursuitCV

    indices = degree_set([degree] * u.shape[1], degree)[1:]

    def matrix(points):
        tables = legendre.legvander(2 * points.T - 1, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)
        product = np.ones((len(indices), len(points)))
        for table, column in zip(tables, indices.T):
            product[column > 0] *= table.T[column[column > 0]]
        return product.T

    centred, design = y.reshape(len(u), -1) - y.mean(axis=0), matrix(u)
    _, sizes, modes = np.linalg.svd(centred, full_matrices=False)
    modes = modes[sizes > 1e-3 * sizes[0]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        most = min(len(u) // 2, len(indices))
        fits = [OrthogonalMatchingPursuitCV(max_iter=most).fit(design, scores) for scores in modes @ centred.T]
    return lambda points: y.mean(axis=0) + np.column_stack([fit.predict(matrix(points)) for fit in fits]) @ modes


def our_fit(u, y, degree):
    fit = uq.pce(uq.Samples(unit_inputs(u.shape[1]), u, {"y": y}), degree=degree)
    return lambda points: fit.predict(points)["y"]


def pce():
    """a sparse fit on one candidate basis: median seconds and error over 3 designs; ours includes its validation"""
    cases = [("Ishigami", ishigami, 3, 200, 14), ("borehole", borehole, 8, 300, 5), ("field", field, 8, 300, 4)]
    cases += [("exponential", exponential, 20, 1000, 3), ("exponential", exponential, 20, 1000, 4)]
    for name, rows, degree in [
        ("WingWeight", 400, 4),
        ("Piston", 300, 5),
        ("OTLCircuit", 200, 6),
        ("RobotArm", 800, 5),
        ("Friedman6D", 300, 7),
    ]:
        cases.append((name, *from_uqtestfuns(name), rows, degree))
    row(
        "problem, degree", "ours s", "error", "times faster", "error ratio", "automatic s", "error", "OT s", "sklearn s"
    )
    for name, function, dimension, rows, degree in cases:
        fresh, found = np.random.default_rng(0).random((2000, dimension)), []
        for seed in range(SEEDS):
            u = qmc.LatinHypercube(dimension, rng=seed).random(rows)
            y, fitters = (
                function(u),
                [(our_fit, degree), (our_fit, None), (openturns_fit, degree), (sklearn_fit, degree)],
            )
            fits = [timed(lambda: fit(u, y, size), 0.2) for fit, size in fitters]  # noqa: B023
            found.append([(seconds, error(predict(fresh), function(fresh))) for predict, seconds in fits])
        ours, automatic, *peers = np.median(found, axis=0)
        quickest, closest = np.min(peers, axis=0)
        ratios = quickest / ours[0], max(ours[1], 1e-5) / max(closest, 1e-5)
        row(f"{name}, {degree}", *ours, *ratios, *automatic, *(seconds for seconds, _ in peers))


def evaluation():
    """the borehole's expansion at a million points"""
    u, points = qmc.LatinHypercube(8, rng=0).random(300), np.random.default_rng(0).random((10**6, 8))
    ours, theirs = (timed(lambda f=fit(u, borehole(u), 5): f(points))[1] for fit in (our_fit, openturns_fit))  # noqa: B008
    row("ours, OpenTURNS, ratio", ours, theirs, theirs / ours)


def sobol():
    """first-order and total indices with intervals, from stored runs: 20 inputs, 2^14 base samples"""
    import openturns as ot
    from SALib.analyze import sobol as salib

    size, from_b = 2**14, picks(np.eye(20, dtype=bool), False)
    u = hybrids(np.random.default_rng(0).random((size, 40)), from_b)
    y = exponential(u.reshape(-1, 20)).reshape(size, 22, 1)

    def ours():
        sums = PickFreeze(20, Reference.of(y[:512]))
        for block in np.split(y, 32):
            sums.add(block)
        return sums.indices()

    design, values = (ot.Sample(part.swapaxes(0, 1).reshape(22 * size, -1)) for part in (u, y))

    def openturns():
        algorithm = ot.SaltelliSensitivityAlgorithm(design, values, size)
        algorithm.setBootstrapSize(100)
        return algorithm.getFirstOrderIndicesInterval(), algorithm.getTotalOrderIndicesInterval()

    problem, ordered = {"num_vars": 20, "names": list(map(str, range(20)))}, y[:, [0, *range(2, 22), 1]].ravel()
    times = [timed(f)[1] for f in (ours, openturns, lambda: salib.analyze(problem, ordered, calc_second_order=False))]
    row("ours, OpenTURNS, SALib, ratio", *times, min(times[1:]) / times[0])


def kriging():
    """the fit, hyperparameters included"""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel

    warnings.simplefilter("ignore")
    row("problem, runs", "ours s", "error", "sklearn s", "error", "ratio")
    cases = [("borehole", borehole, 8, 500), ("borehole", borehole, 8, 2000)]
    for name, function, dimension, rows in cases + [(n, *from_uqtestfuns(n), 500) for n in ("Piston", "WingWeight")]:
        u, fresh = qmc.LatinHypercube(dimension, rng=0).random(rows), np.random.default_rng(0).random((2000, dimension))
        runs = uq.Samples(unit_inputs(dimension), u, {"y": function(u)})
        peer = GaussianProcessRegressor(ConstantKernel() * RBF(np.ones(dimension)), alpha=1e-8, normalize_y=True)
        fit, ours = timed(lambda runs=runs: uq.kriging(runs))
        theirs = timed(lambda runs=runs, peer=peer: peer.fit(runs.x, runs["y"]))[1]
        errors = [error(found, function(fresh)) for found in (fit.predict(fresh)["y"], peer.predict(fresh))]
        row(f"{name}, {rows}", ours, errors[0], theirs, errors[1], theirs / ours)


def smolyak():
    """the 41,265 Clenshaw-Curtis points of level 5 in 10 inputs, and an integral on them"""
    import chaospy
    import Tasmanian

    basis, cube = basis_of(unit_inputs(10)), chaospy.Iid(chaospy.Uniform(0, 1), 10)

    def ours():
        rules = rules_of(basis, "clenshaw_curtis", 5)
        grid = NestedGrid(basis, rules, smolyak_nodes(rules, 5))
        return grid.expansion(grid.surpluses(exponential(grid.points())[:, None])).mean[0]

    def tasmanian():
        grid = Tasmanian.makeGlobalGrid(10, 0, 5, "level", "clenshaw-curtis")
        return grid.getQuadratureWeights() @ exponential((grid.getPoints() + 1) / 2) / 2**10

    def by_chaospy():
        nodes, weights = chaospy.generate_quadrature(5, cube, rule="clenshaw_curtis", sparse=True, growth=True)
        return weights @ exponential(nodes.T)

    for function in ours, tasmanian, by_chaospy:
        value, seconds = timed(function)
        row(function.__name__, seconds, f"{value:.9f}")


def g_function():
    """Sobol's g-function, a = 0, 1, 4.5, 9, 99: total indices over their sum"""
    problem = GFunction()
    ensemble = uq.Ensemble(problem)
    runs = ensemble.sample(5000)
    shares = {"exact": problem.total, "sobol": uq.sobol(ensemble, samples=8192)["y"].total}
    shares["fast"] = uq.fast(ensemble, samples=4097)["y"].total
    for method in uq.mars, uq.mart:
        found = method(runs).insight["y"]
        shares |= {f"{method.__name__}, influence": found.influence, f"{method.__name__}, ANOVA": found.total}
    for label, values in shares.items():
        row(label, *(round(values[f"x{k}"] / sum(values.values()), 4) for k in range(1, 6)))
    print(uq.rank_regression(runs).headline()[0])


if __name__ == "__main__":
    run(pce, evaluation, sobol, kriging, smolyak, g_function)
