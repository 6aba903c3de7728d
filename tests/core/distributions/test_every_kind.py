import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import neptune_uq as uq
from neptune_uq.core.distributions import DISTRIBUTIONS, distribution_from
from neptune_uq.core.errors import StudyError
from neptune_uq.core.method import keyword_parameters

U = (np.arange(2000) + 0.5) / 2000
CONTINUOUS = [
    (uq.Normal(mean=1, std=2), stats.norm(1, 2)),
    (uq.Uniform(low=2e19, high=4e19), stats.uniform(2e19, 2e19)),
    (uq.LogUniform(low=0.1, high=5), stats.loguniform(0.1, 5)),
    (uq.LogNormal(median=3, log_std=0.4), stats.lognorm(0.4, scale=3)),
    (uq.Triangular(low=1, mode=2, high=5), stats.triang(0.25, 1, 4)),
    (uq.Triangular(low=1, mode=1, high=5), stats.triang(0, 1, 4)),
    (uq.Triangular(low=1, mode=5, high=5), stats.triang(1, 1, 4)),
    (uq.Beta(alpha=2, beta=5, low=-1, high=3), stats.beta(2, 5, -1, 4)),
    (uq.Gamma(shape=2.5, scale=3), stats.gamma(2.5, scale=3)),
    (uq.Weibull(shape=1.5, scale=2), stats.weibull_min(1.5, scale=2)),
    (uq.Gumbel(mode=1, scale=2), stats.gumbel_r(1, 2)),
    (uq.Exponential(scale=4), stats.expon(scale=4)),
    (uq.Quantiles(values=[0, 1, 3], probabilities=[0, 0.5, 1]), stats.rv_histogram(([1, 1], [0, 1, 3]), density=False)),
    (distribution_from({"distribution": "rayleigh", "scale": 2}), stats.rayleigh(scale=2)),
]
DISCRETE = [
    (uq.Integer(low=-1, high=3), stats.randint(-1, 4)),
    (uq.Poisson(mean=3.5), stats.poisson(3.5)),
    (uq.Poisson(mean=1e6), stats.poisson(1e6)),
    (uq.Binomial(trials=12, probability=0.3), stats.binom(12, 0.3)),
    (
        uq.Categorical(values=[8, 2, 4], probabilities=[0.5, 0.2, 0.3]),
        stats.rv_discrete(values=([2, 4, 8], [0.2, 0.3, 0.5])),
    ),
    (uq.Empirical(values=[3, 1, 3, 7]), stats.rv_discrete(values=([1, 3, 7], [0.25, 0.5, 0.25]))),
    (distribution_from({"distribution": "geom", "p": 0.3}), stats.geom(0.3)),
]
FIELD = uq.RandomField(length=[0.5, 0.2], domain=[[0, 1], [0, 2]], median=2, log_std=0.3, size=5)
EVERY = [ours for ours, _ in CONTINUOUS + DISCRETE] + [FIELD, uq.Categorical(values=["a", True, 2.5])]


def named(value):
    return getattr(value, "name", "")


@pytest.mark.parametrize(("ours", "reference"), CONTINUOUS + DISCRETE, ids=named)
def test_quantiles_and_probabilities_match_scipy(ours, reference):
    x = reference.ppf(U)
    assert ours.ppf(U) == pytest.approx(x, rel=1e-10)
    assert ours.cdf(x) == pytest.approx(reference.cdf(x), abs=1e-9)
    assert ours.cdf(np.array([-1e300, 1e300])).tolist() == [0, 1]


@pytest.mark.parametrize(("ours", "reference"), CONTINUOUS + DISCRETE, ids=named)
def test_log_densities_match_scipy_and_are_minus_infinity_outside(ours, reference):
    x = reference.ppf(U)
    assert ours.log_density(x) == pytest.approx((reference.logpmf if ours.discrete else reference.logpdf)(x), abs=1e-8)
    low, high = reference.support()
    outside = [
        low - abs(low) - 1,
        high + abs(high) + 1,
        np.nan,
        np.inf,
        -np.inf,
        x[0] + 0.5 if ours.discrete else np.nan,
    ]
    assert np.all(ours.log_density(np.array(outside)) == -np.inf)
    assert np.all(
        ours.log_density(ours.ppf(np.array([2.0**-53, 1 - 2.0**-53 if ours.name != "beta" else 0.9]))) > -np.inf
    )


@pytest.mark.parametrize("distribution", EVERY, ids=named)
def test_values_survive_the_unit_and_normal_maps(distribution):
    x = distribution.ppf(U)
    assert distribution.ppf(distribution.to_unit(x)) == pytest.approx(x, rel=1e-9)
    assert distribution.from_normal(distribution.to_normal(x)) == pytest.approx(x, rel=1e-9)


@pytest.mark.parametrize("distribution", EVERY, ids=named)
def test_spec_is_strict_json_that_gives_the_same_samples(distribution):
    spec = json.loads(json.dumps(distribution.spec(), allow_nan=False))
    for copy in (distribution_from(spec), pickle.loads(pickle.dumps(distribution))):
        assert copy.spec() == spec
        assert np.array_equal(copy.ppf(U), distribution.ppf(U))


@pytest.mark.parametrize(("ours", "reference"), DISCRETE, ids=named)
def test_atoms_have_the_right_moments_and_decode_to_integers(ours, reference):
    values, probabilities = ours.atoms()
    mean = values @ probabilities
    assert (mean, (values - mean) ** 2 @ probabilities) == pytest.approx((reference.mean(), reference.var()), rel=1e-8)
    assert ours.decode(ours.ppf(U)).dtype.kind == "i"


@pytest.mark.parametrize("tail", [0.7, 1e-3, 1e-25])
@pytest.mark.parametrize(
    ("spec", "reference"),
    [
        ({"distribution": "normal", "mean": 1, "std": 2}, stats.norm(1, 2)),
        ({"distribution": "lognormal", "median": 3, "log_std": 0.4}, stats.lognorm(0.4, scale=3)),
        ({"distribution": "gamma", "shape": 2.5}, stats.gamma(2.5)),
        ({"distribution": "weibull", "shape": 1.5}, stats.weibull_min(1.5)),
        ({"distribution": "gumbel", "mode": 1, "scale": 2}, stats.gumbel_r(1, 2)),
        ({"distribution": "exponential", "scale": 4}, stats.expon(scale=4)),
        ({"distribution": "scipy.stats.logistic"}, stats.logistic()),
    ],
)
def test_truncation_rescales_the_probabilities_even_far_in_a_tail(spec, reference, tail):
    truncated = distribution_from(spec | {"low": reference.isf(tail), "high": reference.isf(tail / 5)})
    x = reference.isf(tail * (1 - 0.8 * U))
    assert truncated.ppf(U) == pytest.approx(x, rel=1e-8)
    assert truncated.cdf(x) == pytest.approx(U, abs=1e-8)
    assert truncated.log_density(x) == pytest.approx(reference.logpdf(x) - np.log(0.8 * tail), abs=1e-8)
    assert np.all(truncated.log_density(reference.isf(tail * np.array([1.1, 0.1]))) == -np.inf)


@pytest.mark.parametrize("spec", [{"distribution": "poisson", "mean": 3}, {"distribution": "scipy.poisson", "mu": 3}])
@pytest.mark.parametrize("low", [2, 9])
def test_truncated_counts_keep_both_ends(spec, low):
    truncated = distribution_from(spec | {"low": low, "high": low + 2})
    weights = stats.poisson(3).pmf([low, low + 1, low + 2])
    assert truncated.atoms()[1] == pytest.approx(weights / weights.sum())
    masses = np.exp(truncated.log_density(low + np.arange(-1.0, 4)))
    assert masses == pytest.approx([0, *weights / weights.sum(), 0])
    assert np.mean(truncated.ppf(U) == low) == pytest.approx(weights[0] / weights.sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("spec", "order"),
    [
        ({"distribution": "cauchy"}, 1),
        ({"distribution": "cauchy", "low": 0}, 1),
        ({"distribution": "cauchy", "low": -5, "high": 5}, math.inf),
        ({"distribution": "pareto", "b": 2.5, "loc": 1e3}, 2.5),
        ({"distribution": "t", "df": 3}, 3),
        ({"distribution": "lognorm", "s": 3}, math.inf),
        ({"distribution": "logistic"}, math.inf),
        ({"distribution": "arcsine"}, math.inf),
    ],
)
def test_only_a_power_law_tail_limits_the_moments(spec, order):
    assert distribution_from(spec).finite_moments == order


def test_lognormal_mean_and_std_are_those_of_the_value():
    logarithm = uq.LogNormal(mean=5, std=0.4).logarithm()
    assert (logarithm.mean, logarithm.std) == pytest.approx((1.606248, 0.079872), abs=1e-6)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"distribution": "loguniform", "low": 0, "high": 5}, "low = 0.0 must be positive"),
        ({"distribution": "uniform", "low": 2, "high": 1}, "must be below high"),
        ({"distribution": "triangular", "low": 0, "mode": 3, "high": 1}, "mode = 3.0 must lie between"),
        ({"distribution": "gamma", "shape": 2, "high": -1}, "no probability"),
        ({"distribution": "integer", "low": 0.5, "high": 3}, "low = 0.5"),
        ({"distribution": "binomial", "trials": 4, "probability": 30}, "below 1"),
        ({"distribution": "poisson", "mean": 1e15}, "too many"),
        ({"distribution": "categorical", "values": ["a", "b"], "probabilities": [0.5, 0.6]}, "sum to 1"),
        ({"distribution": "categorical", "values": ["a", "a"]}, "each once"),
        ({"distribution": "weibul", "shape": 2}, 'Did you mean "weibull"'),
        ({"distribution": "weibull", "shape": 1e-3}, "beyond the largest number"),
        ({"distribution": "lognormal", "median": 1, "log_std": 100}, "beyond the largest number"),
        ({"distribution": "t"}, "df must be given"),
        ({"distribution": "t", "df": -1}, "do not make a distribution"),
        ({"distribution": "rayleigh", "sigma": 1}, 'unknown key "sigma"'),
        ({"distribution": "random_field", "length": 1}, "either mean and std"),
        ({"distribution": "random_field", "length": 1e-5, "std": 1}, "under the limit"),
        ({"distribution": "normal", "mean": 0, "std": 1, "size": 10**12}, "more than the limit"),
        ({"low": 0, "high": 1}, '"distribution" must be given'),
        ({"distribution": "uniform", "low": 0, "high": math.inf}, "must be finite"),
        ({"distribution": "normal", "mean": 5, "std": 2, "low": 66}, "leave no probability"),
        ({"distribution": "normal", "mean": 5, "std": 2, "high": -56}, "leave no probability"),
        ({"distribution": "integer", "low": 0, "high": 2**52}, "whole numbers, below"),
        ({"distribution": "poisson", "mean": 3, "low": 4, "high": 4}, "at least two counts"),
        ({"distribution": "poisson", "mean": 3, "low": 4.2, "high": 4.8}, "leave no probability"),
        ({"distribution": "categorical", "values": [1, math.inf]}, "must be finite"),
        ({"distribution": "categorical", "values": [1, 2], "probabilities": [1.5, -0.5]}, "none negative"),
        ({"distribution": "empirical", "values": [3, 3]}, "every value is 3"),
        ({"distribution": "quantiles", "values": [1, 2, 3], "probabilities": [0, 1]}, "3 values have 2"),
        ({"distribution": "quantiles", "values": [1, 1, 3], "probabilities": [0, 0.5, 1]}, "above the one before"),
        ({"distribution": "quantiles", "values": [1, 2], "probabilities": [0.1, 1]}, "must rise from 0"),
        ({"distribution": "quantiles", "values": [1, 2], "probabilities": [0, 0.9]}, "must rise from 0"),
        ({"distribution": "scipy", "family": "raleigh"}, 'Did you mean "rayleigh"'),
        ({"distribution": "random_field", "length": 1, "std": 1, "kernel": "matern"}, "unknown kernel"),
        ({"distribution": "random_field", "length": [1, 2], "std": 1}, "one for each range"),
        ({"distribution": "random_field", "length": 1, "std": 1, "size": 9999}, "must be between 1 and"),
        ({"distribution": "interval", "low": 0, "high": 1, "size": 2}, "takes no size"),
        ({"distribution": "dempster_shafer", "intervals": [[0, 1], [1, 2]], "masses": [0.5, 0.6]}, "sum to 1"),
        ({"distribution": "probability_box", "family": "normal", "parameters": {"mean": 0}}, "no parameter is a range"),
    ],
)
def test_a_bad_distribution_is_refused_by_name(spec, message):
    with pytest.raises(StudyError, match=f"^inputs(.power)?: .*{message}"):
        uq.Inputs.from_spec({"power": spec})


@given(st.data())
@pytest.mark.parametrize("name", [name for name in DISTRIBUTIONS if name not in ("scipy", "probability_box")])
def test_any_parameters_give_finite_ordered_values_or_a_clean_error(name, data):
    number = st.sampled_from([0, 1, 2, 5, 0.5, -1, 1e-9, 1e19, math.inf, math.nan])
    value = st.one_of(number, number, number, st.lists(number, max_size=3), st.text(max_size=2))
    keys = keyword_parameters(DISTRIBUTIONS[name])
    required = {key: value for key, parameter in keys.items() if parameter.default is parameter.empty}
    optional = {key: value for key in keys if key not in {*required, "unit", "size"}}
    spec = data.draw(st.fixed_dictionaries(required, optional=optional))
    try:
        x = distribution_from({"distribution": name, **spec}).ppf(np.linspace(0.01, 0.99, 9))
    except StudyError:
        return
    assert np.isfinite(x).all() and (np.diff(x) >= 0).all()


def test_model_processes_need_not_import_scipy_to_receive_inputs():
    inputs = uq.Inputs(**{f"x{k}": d for k, d in enumerate(EVERY)}, correlation={("x0", "x1"): 0.5})
    script = "import pickle, sys; pickle.load(sys.stdin.buffer); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(inputs), capture_output=True, check=True)
    assert not {b"scipy", b"pydantic", b"numba", b"pandas"} & set(loaded.stdout.split())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: uq.Inputs(a=stats.norm([0, 1])), "must be single numbers"),
        (lambda: uq.Inputs(a=stats.rv_histogram(([1, 1], [0, 1, 2]))()), "Describe this one by Quantiles"),
        (lambda: uq.Integer(low=0, high=10**7).atoms(), "10000001 are too many"),
        (lambda: distribution_from({"distribution": "geom", "p": 1e-6}).atoms(), "they are too many"),
        (lambda: FIELD.decode(np.zeros(5))(0.5), "needs 2 coordinates, not 1"),
    ],
)
def test_what_a_distribution_cannot_do_is_refused(attempt, message):
    with pytest.raises(StudyError, match=message):
        attempt()


@pytest.mark.parametrize(("ours", "reference"), DISCRETE, ids=named)
def test_a_discrete_value_stands_at_the_middle_of_its_step(ours, reference):
    x = reference.ppf([0.1, 0.5, 0.9])
    assert ours.to_unit(x) == pytest.approx(reference.cdf(x) - reference.pmf(x) / 2)
    assert np.array_equal(ours.encode(ours.decode(x)), x)
