import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.core.distributions import distribution_from
from neptune_uq.core.errors import StudyError

U = (np.arange(2000) + 0.5) / 2000


def test_a_gap_between_quantiles_has_no_density():
    gapped = uq.Quantiles(values=[0, 1, 2, 4], probabilities=[0, 0.5, 0.5, 1])
    assert np.exp(gapped.log_density(np.array([0, 1, 1.5, 2, 4]))) == pytest.approx([0.5, 0.5, 0, 0.25, 0.25])


def test_empirical_input_is_read_once_and_stored_without_its_file(tmp_path):
    (tmp_path / "shots.csv").write_text("Shot;Density [1e19/m^3]\n1;2,5\n2;\n3;3,5\n4;3,5\n")
    density = distribution_from({"distribution": "empirical", "file": "shots.csv", "column": "density"}, tmp_path)
    assert density.spec() == {"distribution": "empirical", "unit": "1e19/m^3", "values": [2.5, 3.5], "weights": [1, 2]}
    with pytest.raises(StudyError, match='no column is named "power"'):
        uq.Empirical.from_table(tmp_path / "shots.csv", "power")


def test_a_long_column_keeps_its_moments_and_extremes_in_a_short_spec():
    data = np.random.default_rng(0).lognormal(size=200_000)
    empirical = uq.Empirical(values=data)
    values, probabilities = empirical.atoms()
    assert len(values) <= 4096 and (values[0], values[-1]) == (data.min(), data.max())
    assert values @ probabilities == pytest.approx(data.mean(), rel=1e-12)
    assert values**2 @ probabilities == pytest.approx(np.mean(data**2), rel=1e-5)
    assert distribution_from(empirical.spec()) == empirical


def test_quantiles_follow_a_sample():
    smooth = uq.Quantiles.of(stats.gamma(3).ppf(U))
    assert smooth.cdf(stats.gamma(3).ppf(U)) == pytest.approx(U, abs=1e-3)


@pytest.mark.parametrize(("text", "message"), [("1,2\n3,4\n", '"column" must name one'), ("1\ninf\n", "not a finite")])
def test_a_table_that_is_no_column_of_numbers_is_refused(tmp_path, text, message):
    (tmp_path / "shots.csv").write_text(text)
    with pytest.raises(StudyError, match=message):
        uq.Empirical.from_table(tmp_path / "shots.csv")
