import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neptune_uq as uq
from neptune_uq.tables import Table, TableError, read_table, reading, write_table
from support import UNIT, covered, ensemble_of

SAVED = {
    "clean": "a,y\n0.5,1.25\n0.75,-2e3\n",
    "index column": ",a,y\n0,0.5,1.25\n1,0.75,-2e3\n",
    "title": "Runs of 2 May, second batch\n\na,y\n0.5,1.25\n0.75,-2e3\n",
    "semicolons": "a;y\r\n0,5;1,25\r\n0,75;-2000\r\n",
    "mark and blanks": "\ufeffA,Y\n\n0.5,1.25\n,\n0.75,-2e3\n\n",
    "tabs": "a\ty\n0.5\t1.25\n0.75\t-2e3",
    "whitespace": "#  a   y\n 0.5   1.25\n .75  -2.0D+03\n",
    "dakota": "%eval_id interface a y\n1 NO_ID 0.5 1.25\n2 NO_ID 0.75 -2000\n",
}


@pytest.mark.parametrize("scanned", [False, True])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(tmp_path, monkeypatch, form, scanned):
    monkeypatch.setattr(reading, "SCANNED_FROM_BYTES", 0 if scanned else 10**9)
    (tmp_path / "runs").write_bytes(SAVED[form].encode())
    runs = uq.read_samples(tmp_path / "runs", uq.Inputs(a=UNIT))
    assert runs.x.tolist() == [[0.5], [0.75]] and [y.tolist() for y in runs.outputs.values()] == [[1.25, -2000]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,y\n0.5,1\n\n0.7,1.2.3\n0.1,2\n", r'line 4, column "y": "1.2.3" is not a number'),
        ("a,y\n0.5,1\n,2\n", r'line 3, column "a": an empty cell'),
        ("b,y\n0.5,1\n", 'no column is named "a"'),
        ('a,y\n0.5,"1,250"\n', "decimal or thousands"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, text, message):
    (tmp_path / "runs").write_text(text)
    with pytest.raises(TableError, match=message):
        uq.read_samples(tmp_path / "runs", uq.Inputs(a=UNIT), outputs="y")


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.text("ab=+@-' ,\";", max_size=5).map(str.strip)), min_size=1))
def test_what_is_written_reads_back_and_is_no_formula(tmp_path_factory, rows):
    path, (numbers, texts) = tmp_path_factory.getbasetemp() / "round.csv", zip(*rows)
    write_table(path, {"x": np.array(numbers), "note": list(texts)})
    table = read_table(path, ["x", "note"])
    assert tuple(table.numbers("x")) == numbers and tuple(table.text("note")) == texts
    assert not any(
        line.partition(",")[2].removeprefix('"').startswith(tuple("=+@-")) for line in path.read_text().split("\n")
    )


@given(st.binary(max_size=40) | st.text('ay,;\t "\n\r01.e-#%[]', max_size=60).map(str.encode))
def test_any_bytes_give_a_table_or_a_clean_error(data):
    try:
        table = Table(data, "fuzz", ["a"])
        assert all(len(table.numbers(column)) == len(table) for column in range(table.width))
    except TableError as error:
        assert str(error).startswith("fuzz")


def test_columns_take_their_own_distributions_and_correlations(tmp_path):
    rng = np.random.default_rng(0)
    a, b, gas = rng.random(3000), rng.random(3000), rng.choice(["N", "Ne"], 3000)
    write_table(tmp_path / "runs.csv", {"a": a, "b": b, "gas": gas, "y": a + 2 * b})
    found = uq.sobol(uq.read_samples(tmp_path / "runs.csv", outputs="y"))["y"]
    assert found.total == pytest.approx({"a": 0.2, "b": 0.8, "gas": 0}, abs=0.02)
    write_table(tmp_path / "runs.csv", {"a": a, "b": a + b, "y": a + 2 * b})
    with pytest.raises(uq.StudyError, match="shapley"):
        uq.sobol(uq.read_samples(tmp_path / "runs.csv", outputs="y"))


def test_a_fidelity_column_gives_a_multilevel_estimate_whatever_the_row_order(tmp_path):
    rng = np.random.default_rng(0)
    a = rng.random(2000)
    a, h = np.r_[a, a[:200], a[:40]], np.repeat([0.5, 0.25, 0.125], [2000, 200, 40])
    order = rng.permutation(len(a))
    write_table(tmp_path / "runs.csv", {"a": a[order], "h": h[order], "y": (a * (1 + h * h))[order]})
    result = uq.mlmc(uq.read_samples(tmp_path / "runs.csv", uq.Inputs(a=UNIT), fidelity="h"))
    assert [group.samples for group in result.groups] == [1800, 160, 40] and covered([result["y"].interval], 0.5)


def test_points_come_from_a_table(tmp_path):
    (tmp_path / "points.csv").write_text("B,a\n1,0.5\n0,0.25\n")
    result = uq.sample(ensemble_of(lambda a, b: a + 2 * b, a=UNIT, b=UNIT), points=tmp_path / "points.csv")
    assert list(result.samples["y"]) == [2.5, 0.25] and result["y"].interval is None
