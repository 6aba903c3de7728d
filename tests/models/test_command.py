"""External codes, through the Python interface."""

import json
import os
import sys
import tomllib
from xml.etree import ElementTree

import h5py
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neptune_uq as uq
from neptune_uq.models.input_files import EditedFile
from neptune_uq.models.readers import Reader, Unreadable
from neptune_uq.models.templates import Template
from support import UNIT

PRINTED = {"y": {"pattern": r"y=(\S+)"}}


def run(folder, script, outputs=PRINTED, samples=3, inputs=None, arguments=("{{ a }}",), **keys):
    """Run a shell script as the code, and return the archive's rows."""
    (folder / "code.sh").write_text(script)
    command = uq.Command(["sh", "./code.sh", *arguments], outputs, folder, **keys)
    model = uq.Model(command, retries=0, max_failed=1)
    with uq.Ensemble(model, uq.Inputs(**inputs or {"a": UNIT}), output=folder / "out") as ensemble:
        return ensemble.sample(samples)


def failure(folder, *arguments, **keys):
    with pytest.raises(uq.ModelFailures) as stopped:
        run(folder, *arguments, **keys)
    return str(stopped.value)


def test_templates_keep_every_digit_and_integers_whole(tmp_path):
    (tmp_path / "in.template").write_text("y={{ x1 }} z={{x10}} n={{ n }} third={{ third }} ${#list}\n")
    inputs = {
        "x1": uq.Uniform(low=3e19, high=3.0000001e19),
        "x10": UNIT,
        "n": uq.Integer(low=2, high=3),
        "third": 1 / 3,
    }
    outputs = PRINTED | {"z": {"pattern": r"z=(\S+)"}, "n": {"pattern": r"n=(\d) third=0\.3333333333333333 \$\{#list"}}
    runs = run(tmp_path, "cat in", outputs, inputs=inputs, arguments=(), templates={"in": "in.template"})
    assert np.array_equal(np.c_[runs["y"], runs["z"], runs["n"]], runs.x)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_survives_a_template(number):
    assert float(Template("{{ a }}", "").render({"a": np.float64(number)})) == number


def test_a_value_stays_one_argument_and_no_shell_reads_it(tmp_path):
    inputs = {"a": UNIT, "note": "two words; touch $(pwd)/oops {{ a }}"}
    runs = run(tmp_path, 'echo "y=$# $2"', inputs=inputs, arguments=("{{ a }}", "{{ note }}"))
    assert list(runs["y"]) == [2] * 3 and not list(tmp_path.rglob("oops"))
    assert inputs["note"] in next(tmp_path.rglob("stdout.txt")).read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["./missing", "{{ a }}"], 'no program "./missing"'),
        (["no-such-code", "{{ a }}"], "on PATH"),
        (["./plain", "{{ a }}"], "chmod"),
        (["echo", "{{ aa }}"], 'unknown placeholder "aa". Did you mean "a"'),
        (["echo", "{{ a"], "line 1"),
        (["echo"], "a would never reach the code"),
    ],
)
def test_mistakes_are_found_before_any_run(tmp_path, command, message):
    (tmp_path / "plain").write_text("")
    with pytest.raises(uq.StudyError, match=message):
        uq.sample(uq.Ensemble(uq.Command(command, PRINTED, tmp_path), uq.Inputs(a=UNIT)), samples=1)


def test_a_failure_is_never_taken_for_a_success(tmp_path):
    assert "exited with status 1" in (message := failure(tmp_path, "echo y=0; echo diverged >&2; exit 1"))
    assert "diverged" in message
    (tmp_path / "old.txt").write_text("y\n1\n")
    assert "did not write it" in failure(tmp_path, "true", {"y": {"file": "old.txt", "column": "y"}}, copy=["old.txt"])
    profile = {"y": {"file": "o", "column": 2, "along": 1, "coordinates": [0, 9]}}
    assert "short of the coordinates" in failure(tmp_path, "printf '0 1\n1 2\n2 3\n' > o", profile)
    assert "is nan" in failure(tmp_path, "echo 'y=*****'")


@pytest.mark.parametrize(("text", "number"), [("1.5D+03", 1500), ("2.5-101", 2.5e-101), ("-.5E1", -5)])
def test_fortran_numbers(tmp_path, text, number):
    outputs = PRINTED | {"z": {"file": "o", "column": 2}}
    runs = run(tmp_path, f"echo y={text}; echo 1 {text} > o", outputs, samples=1)
    assert (runs["y"][0], runs["z"][0]) == (number, number)


def test_what_a_driver_leaves_running_ends_with_it(tmp_path):
    runs = run(tmp_path, "sleep 600 & echo y=$!")
    children = [psutil.Process(int(pid)) for pid in runs["y"] if psutil.pid_exists(int(pid))]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 1)[1])


@pytest.mark.parametrize(("keep", "kept"), [("all", 8), ("failed", 3), ("none", 0)])
def test_which_folders_are_kept(tmp_path, keep, kept):
    script = f'echo >> {tmp_path}/calls; [ "$(wc -l < {tmp_path}/calls)" -gt 3 ] && echo y=1'
    assert run(tmp_path, script, samples=8, keep=keep).ok.sum() == 5
    assert len(list(tmp_path.rglob("stdout.txt"))) == kept


def test_a_new_output_is_read_from_kept_folders(tmp_path):
    script = f"echo >> {tmp_path}/calls; echo y=$1 z=7"
    first = run(tmp_path, script, samples=16)
    with pytest.raises(uq.StudyError, match="in the finished run"):
        run(tmp_path, script, PRINTED | {"z": {"pattern": r"zz=(\S+)"}}, samples=16)
    second = run(tmp_path, script, PRINTED | {"z": {"pattern": r"z=(\S+)"}}, samples=16)
    assert np.array_equal(second["y"], first["y"]) and list(second["z"]) == [7] * 16
    assert (tmp_path / "calls").read_text() == "\n" * 16
    with pytest.raises(uq.ArchiveError, match=r"the file \./code\.sh has changed"):
        run(tmp_path, script + "0")


def test_every_reader_and_reduction(tmp_path):
    (tmp_path / "t.csv").write_text("x,Q [MW]\n2,1\n0,1\n1,3\n")
    (tmp_path / "o.json").write_text('{"result": {"peaks": [1, 2.5]}}')
    with h5py.File(tmp_path / "o.nc", "w") as file:
        file["group/T"], file["x"] = np.array([[0, 0], [2, 4]], np.int16), [0.25, 0.75]
        file["group/T"].attrs["scale_factor"] = 0.5

    def read(grid=None, **keys):
        return Reader(**keys).read(tmp_path, grid)

    reductions = {"max": 3, "min": 1, "sum": 5, "first": 1, "integral": 4, "argmax": 1}
    assert {name: read(file="t.csv", column="q", along="x", reduce=name) for name in reductions} == reductions
    assert read(file="o.json", key="result.peaks[1]") == 2.5
    assert list(read([0, 0.5, 1], file="o.nc", dataset="group/T", index=-1, along="x")) == [0.5, 1.5, 2.5]
    assert read(function=lambda folder: len(os.listdir(folder))) == 3
    with pytest.raises(Unreadable, match='no dataset "T"'):
        read(file="o.nc", dataset="T")


@given(
    st.text('{}[]":,;\n\t 0123.eE-+xy*#', max_size=60), st.sampled_from([{"column": "y"}, {"column": 1}, {"key": "y"}])
)
def test_any_output_file_gives_numbers_or_a_clean_failure(tmp_path_factory, text, keys):
    folder = tmp_path_factory.getbasetemp()
    (folder / "fuzz").write_text(text)
    try:
        assert np.asarray(Reader(file="fuzz", **keys).read(folder, None)).dtype == float
    except Unreadable as error:
        assert str(error)


EDITS = {
    "in.nml": (
        "! power = 0\n&Edge  Power=1.0d6, name='a/b' ! W\n t = 1, 2, 3, on = .false.\n s%m=2 /\n&other power = 9 /\n",
        {"edge": {"power": "{{ a }}", "t(2)": "{{ n }}", "name": "{{ text }}", "on": True, "s%m": 4}},
        "! power = 0\n&Edge  Power=0.1, name='it''s <b>' ! W\n t = 1, 7, 3, on = .true.\n s%m=4 /\n"
        "&other power = 9 /\n",
    ),
    "BOUT.inp": (
        "nout = 5  # steps\r\n[mesh:ddx]\r\nNx=3\r\n[n]\r\nfunction = sin(x) ; ok\r\nnx = 1\r\n",
        {"nout": "{{ n }}", "mesh:ddx:nx": "{{ 2 * n }}", "n.function": "{{ a }} * x"},
        "nout = 7  # steps\r\n[mesh:ddx]\r\nNx=14\r\n[n]\r\nfunction = 0.1 * x ; ok\r\nnx = 1\r\n",
    ),
    "in.json": (
        '{"a":1,  "b": {"a": [1, 2], "c": "a: 1"}, "d": [{"e": null}]}',
        {"b.a": "{{ list }}", "d[0].e": "{{ text }}"},
        '{"a":1,  "b": {"a": [1.5, 2.5, 3.5], "c": "a: 1"}, "d": [{"e": "it\'s <b>"}]}',
    ),
    "in.toml": (
        'a = 1 # a = 2\n[b]\n"c d".e = { f = 1e3, g = "x" }\nm = [\n  [1, 2],\n  [3]\n]\n',
        {"b.c d.e.f": "{{ a }}", "b.m.0.1": "{{ n }}"},
        'a = 1 # a = 2\n[b]\n"c d".e = { f = 0.1, g = "x" }\nm = [\n  [1, 7],\n  [3]\n]\n',
    ),
    "in.xml": (
        '<?xml version="1.0"?>\n<N><!-- <P>0</P> -->\n<P> x = "1" </P><P k="nu">2</P><M n=\'3\'/></N>',
        {"P[1]": "x = {{ a }}", "N/P[@k='nu']": "{{ text }}", "M/@n": "{{ n }}"},
        '<?xml version="1.0"?>\n<N><!-- <P>0</P> -->\n'
        "<P> x = 0.1 </P><P k=\"nu\">it&apos;s &lt;b&gt;</P><M n='7'/></N>",
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_setting_keys_leaves_the_rest_of_a_file_as_it_is(tmp_path, name):
    before, keys, after = EDITS[name]
    (tmp_path / name).write_bytes(before.encode())
    values = {"a": 0.1, "n": 7, "text": "it's <b>", "list": np.array([1.5, 2.5, 3.5])}
    assert EditedFile(tmp_path / name, keys, None).render(values) == after
    with pytest.raises(uq.StudyError, match="absent"):
        EditedFile(tmp_path / name, {"absent": 1}, None)


@given(st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_categories=["Cc", "Cn"]), min_size=1))
def test_any_text_stays_text(tmp_path_factory, text):
    forms = {
        "json": ('{"k": 1}', lambda written: json.loads(written)["k"]),
        "toml": ("k = 1", lambda written: tomllib.loads(written)["k"]),
        "xml": ("<a><k>1</k></a>", lambda written: ElementTree.fromstring(written)[0].text),
    }
    for name, (content, parse) in forms.items():
        (path := tmp_path_factory.getbasetemp() / "text").write_text(content)
        assert parse(EditedFile(path, {"k": "{{ t }}"}, name).render({"t": text})) == text


@given(st.sampled_from(list(EDITS)), st.integers(0, 80), st.text("&/=[]{}<>\"'!#,.1a\n()*", max_size=5))
def test_a_damaged_input_file_gives_a_clean_error(tmp_path_factory, name, position, damage):
    before, keys, _ = EDITS[name]
    (path := tmp_path_factory.getbasetemp() / name).write_text(before[:position] + damage + before[position + 2 :])
    try:
        assert EditedFile(path, keys, None).templates
    except uq.StudyError as error:
        assert str(error)


def test_a_dakota_driver_runs_unchanged(tmp_path):
    (tmp_path / "driver.py").write_text(
        "import sys\n"
        "lines = [line.split() for line in open(sys.argv[1])]\n"
        "count = int(lines[0][0])\n"
        "x = {name: float(value) for value, name in lines[1 : 1 + count]}\n"
        "assert lines[1 + count] == ['2', 'functions'] and lines[2 + count] == ['1', 'ASV_1:f']\n"
        "open(sys.argv[2], 'w').write('FAIL' if x['a'] > 0.8 else f\"{x['b_2']} g\\n{x['a']} f\\n[ 1 2 ]\")\n"
    )
    command = uq.Command([sys.executable, "./driver.py"], {"f": {}, "g": {}}, tmp_path, protocol="dakota")
    inputs = uq.Inputs(a=UNIT, b=uq.Uniform(low=0, high=1, size=2))
    runs = uq.Ensemble(uq.Model(command, max_failed=1), inputs).evaluate([[0.1, 0.2, 0.3], [0.9, 0, 0]])
    assert (runs["f"][0], runs["g"][0]) == (0.1, 0.3) and list(runs.ok) == [True, False]
