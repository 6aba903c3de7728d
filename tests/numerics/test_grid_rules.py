import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.grid_rules import rule_for


def rule_of(distribution, name, level):
    (column,) = basis_of(uq.Inputs(a=distribution)).columns
    rule = rule_for(column, distribution, name, level)
    return rule, column.shift + column.scale * rule.nodes


@pytest.mark.parametrize(
    ("distribution", "law"),
    [(uq.Normal(mean=3, std=2), stats.norm(3, 2)), (uq.Gamma(shape=4, scale=2), stats.gamma(4, scale=2))],
)
def test_each_leja_node_is_furthest_from_the_others_by_the_root_of_the_density(distribution, law):
    rule, nodes = rule_of(distribution, "leja", 3)
    assert rule.sizes == (1, 3, 5, 7) and nodes[0] == pytest.approx(law.mean(), abs=0.02)
    for count in range(1, 7):
        x = np.r_[nodes[count], law.ppf(stats.norm.cdf(np.linspace(-6, 6, 5000)))]
        merits = np.sqrt(law.pdf(x)) * np.abs(x[:, None] - nodes[:count]).prod(axis=1)
        assert merits[0] == pytest.approx(merits.max(), rel=1e-3)


def test_rules_end_at_their_most_nodes_or_with_a_discrete_inputs_values():
    unit, dice = uq.Uniform(low=0, high=1), uq.Integer(low=1, high=6)
    assert [rule_of(unit, name, None)[0].sizes[-1] for name in ("leja", "clenshaw_curtis")] == [33, 129]
    assert sorted(rule_of(dice, "leja", 9)[1]) == pytest.approx(range(1, 7))
    # Gauss's nodes would lie between the values, unless there are as many.
    assert all(nodes == pytest.approx(nodes.round()) for nodes in (rule_of(dice, "gauss", k)[1] for k in (2, 5)))
    beta = rule_of(uq.Beta(alpha=2, beta=3, low=2, high=6), "clenshaw_curtis", 2)[1]
    assert sorted(beta) == pytest.approx(4 - 2 * np.cos(np.arange(5) * np.pi / 4))
