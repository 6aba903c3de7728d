"""The commands that run no study, and the mistakes that the others refuse."""

import re
from traceback import walk_tb

import pytest

from neptune_uq.cli import main
from neptune_uq.methods import METHODS
from neptune_uq.study.examples import examples

MODEL = """
    def solve(x):
        if x["a"] > 0.9:
            raise ValueError("diverged")
        return {"y": x["a"]}
"""
STUDY = """
    model = { use = "model.py:solve", max_failed = 0.5 }
    inputs.a = { distribution = "uniform", low = 0, high = 1 }
    steps.runs = { method = "sample", samples = 20 }
"""
NO_MODEL = 'inputs.a = {}\nsteps.fit = { method = "pce", table = "runs.csv" }'


@pytest.fixture
def study(folder):
    return folder.write(
        model_py=MODEL, study_toml=STUDY, table_toml=NO_MODEL, runs_csv="a,y\n0,0\n1,2\n2,4\n3,6\n4,8\n"
    )


def test_methods_lists_every_method_and_shows_ones_keys(command):
    listed, keys = command("methods"), command("methods reliability")
    assert all(f"{name} " in listed for name in METHODS)
    assert "output: text (required)" in keys and "rtol: number" in keys and "Every step also takes" in keys
    assert 'Did you mean "mlmc"' in command("methods mlcm", status=2)


def test_init_lists_the_examples_and_writes_the_first_unless_told_another(command, folder):
    assert all(f"{name} " in command("init --list") for name in examples())
    assert "init --list" in command("init") and (folder.path / "tile.py").exists()
    assert 'Did you mean "seeding"' in command("init seedling", status=2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --workers two", "'two' is not a whole number"),
        ("run --redo 9-3", "each range goes upwards"),
    ],
)
def test_a_bad_option_is_refused(line, message, capsys):
    with pytest.raises(SystemExit):
        main(line.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export study-results runs.xlsx", "ends in .csv or .tsv"),
        ("status nowhere", "nowhere is not a folder"),
        ("status .", "holds no archive.h5"),
        ("replay study-results 999", "has no sample 999"),
        ("replay study-results 1 --study table.toml", "table.toml has no [model]"),
        ("import study-results runs.csv --study table.toml", "has no [model], of which"),
        ("import study-results study-results", "is the output folder itself"),
        ("serve table.toml", "has no [model] to serve"),
        ("serve study.toml --port 99999", "cannot listen on 127.0.0.1:99999"),
        ("check study.toml --output new --set outputs.z.unit=m", 'the model returns no "z"'),
    ],
)
def test_a_command_that_cannot_work_says_why(study, command, line, message):
    command("run study.toml")
    assert message in command(line, status=2)


def test_replay_opens_the_debugger_where_the_model_raised(study, command, monkeypatch):
    frames = []
    monkeypatch.setattr("pdb.post_mortem", lambda trace: frames.extend(frame for frame, _ in walk_tb(trace)))
    command("run study.toml")
    number = re.search(r"replay study-results (\d+)", command("status study-results"))[1]
    assert "ValueError: diverged" in command("replay study-results --pdb", number, status=4)
    assert frames[-1].f_code.co_name == "solve" and frames[-1].f_locals["x"]["a"] > 0.9


def test_check_runs_nothing_of_an_offline_model_and_status_counts_what_is_pending(study, command):
    study.write(study_toml=STUDY.replace("max_failed = 0.5", "offline = true"), model_py="solve = lambda x: 1 / 0")
    assert re.search(r"runs sample 20 .* is valid", command("check study.toml"))
    command("run study.toml", status=75)
    assert "20 samples are waiting to be imported" in command("status study-results")


def test_check_needs_no_model_for_a_study_of_a_table(study, command):
    assert "table.toml is valid" in command("check table.toml")


def test_status_says_why_a_run_stopped(study, command):
    command("run study.toml --set inputs.a.low=0.9", status=4)
    assert re.search("stopped before the end.*diverged", command("status study-results"))
