"""Each mistake in a study file is refused as it is loaded, with its place and its remedy."""

import pytest

import neptune_uq as uq
from neptune_uq.study.file import StudyFile
from neptune_uq.study.plan import load_study

STUDY = """
model = { use = "neptune_kernels.problems:Monomials" }
steps.runs = { method = "sample", samples = 8 }
steps.fit = { method = "pce", source = "runs" }
"""
COMMAND = 'model={ command = ["true"] }'


def loaded(folder, *overrides, text=STUDY):
    return load_study(StudyFile(folder / "study.toml", text, overrides))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seed"], "write KEY=VALUE"),
        (["a b=1"], "names joined by dots"),
        (["model.use.x=1"], "is not a table, so it has no keys"),
        (["model.fidelities=[{ power = 1 }]", "model.fidelities.1.power=2"], "a position in a list of 1"),
        (["title=[1"], "not valid TOML"),
        (["title=2020-01-01"], "must be in quotes"),
        (["x=" + "[" * 90 + "]" * 90], "nested more than"),
        (["steps=[{ method = 'mc' }]"], "each step has a name of your choice"),
        (["steps="], "there are no steps"),
        (["steps.runs=3"], "a step is a table"),
        (["steps.runs.method="], "method must be given"),
        (["steps.runs.seed=1"], "seed serves the whole study"),
        (["steps.runs.source=fit"], "must name an earlier step"),
        (["steps.fit.table=runs.csv"], "are both given"),
        (["steps.fit.fidelities=[{ power = 1 }]"], "fidelities"),
        (["steps.fit.inputs={ x = 0.5 }"], "cannot change runs already made"),
        (["steps.runs.fidelities=[]"], "fidelities or axes is empty"),
        (["steps.runs.inputs={ z = 1 }"], 'unknown input "z"'),
        (["steps.next={ method = 'sample', samples = 2, inputs = 'runs' }"], "names a sample step"),
        (["steps.next={ method = 'sample', samples = 2, table = 'runs.csv' }"], "cannot work from a table"),
        (["model=", "inputs.x={ distribution = 'uniform', low = 0, high = 1 }"], r"no \[model\]"),
        (["model.url=http://127.0.0.1:1"], "are both given"),
        (["model.timout=1"], 'Did you mean "timeout"'),
        (['model={ command = "./code in" }'], "run without a shell"),
        ([COMMAND, "model.vectorized=true"], "vectorized is for Python models"),
        (['model={ url = "http://127.0.0.1:1", depends = ["x"] }'], "depends is for a model that runs here"),
        ([COMMAND, "outputs.y.pattern='(.*)'"], "inputs: there are none"),
        ([COMMAND, "outputs.y.pattern='(.*)'", "inputs.x=1", "steps.runs.outputs=z"], 'unknown output "z"'),
    ],
)
def test_a_mistake_is_named(tmp_path, overrides, message):
    with pytest.raises(uq.StudyError, match=message):
        loaded(tmp_path, *overrides)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("seed = 1\nseed = 2", "given only once"),
        (".".join("a" * 500) + " = 1", "nested more than"),
        ("".join(f'steps.s{k} = {{ method = "scan" }}\n' for k in range(2000)), "2,002 steps, and the limit"),
    ],
    ids=["twice", "deep", "long"],
)
def test_so_is_one_that_only_a_file_can_hold(tmp_path, more, message):
    with pytest.raises(uq.StudyError, match=message):
        loaded(tmp_path, text=STUDY + more)
