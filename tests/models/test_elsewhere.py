"""Compiled codes, codes with ranks of their own, and remote models, through study files."""

import json
import shutil
import socket
import subprocess

import numpy as np
import psutil
import pytest

import neptune_uq as uq

CLI = ("-m", "neptune_uq")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(process):
    return [c.laddr for c in psutil.Process(process.pid).net_connections() if c.status == psutil.CONN_LISTEN]


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_the_fortran_example_under_mpiexec(folder):
    folder.run("init", "conduction", program=CLI)
    subprocess.run(["gfortran", "-O2", "conduction.f90", "-o", "conduction"], cwd=folder.path, check=True)
    assert "is valid" in folder.run("check", "conduction.toml", program=CLI)
    folder.run("run", "conduction.toml", program=CLI, ranks=3)
    tube = folder.results("conduction-results")["tube"]
    outputs = tube["outputs"]
    assert tube["converged"]
    assert outputs["upstream"]["mean"] == pytest.approx(outputs["profile"]["mean"][-1], rel=1e-3)
    assert outputs["upstream"]["mean"] == pytest.approx(60.4, abs=0.3)


def test_a_code_with_ranks_is_started_under_the_launcher(folder):
    folder.write(
        code_py="""
        import sys
        from mpi4py import MPI
        total = MPI.COMM_WORLD.allreduce(float(sys.argv[1]))
        if MPI.COMM_WORLD.rank == 0:
            print("total", total)
        """,
        study_toml="""
        [model]
        command = ["python", "./code.py", "{{ a }}"]
        fidelities = [{ ranks = 2 }]
        [inputs]
        a = { distribution = "uniform", low = 0, high = 1 }
        [outputs]
        y = { pattern = 'total (.*)' }
        [steps.runs]
        method = "sample"
        samples = 4
        """,
    )
    folder.run(ranks=5)
    rows = uq.Archive(folder.path / "study-results").to_frame()
    assert len(rows) == 4 and np.array_equal(rows["y"], 2 * rows["a"])


def test_a_served_model_answers_the_umbridge_package_and_our_own_client(folder):
    umbridge, port = pytest.importorskip("umbridge"), free_port()
    inputs = '[inputs]\na = { distribution = "uniform", low = 0, high = 1 }\n'
    levels = "fidelities = [{ n = 1, cost = 1 }, { n = 2, cost = 9 }]\n"
    folder.write(
        model_py='def solve(x, *, n): return {"y": n * x["a"], "v": [1, x["a"]]}',
        served_toml=f'[model]\nuse = "model.py:solve"\n{levels}{inputs}',
        study_toml=f'[model]\nurl = "http://127.0.0.1:{port}"\n{levels}{inputs}[outputs]\ny = {{}}\nv = {{}}\n'
        '[steps.mean]\nmethod = "sample"\ndesign = "sobol"\nsamples = 64\n',
    )
    assert "no UM-Bridge server answers" in folder.run(status=2)
    server = folder.start("serve", "served.toml", "--port", port, program=CLI)
    folder.wait_until(lambda: listening(server))
    assert listening(server) == [("127.0.0.1", port)]
    assert umbridge.HTTPModel(f"http://127.0.0.1:{port}", "forward")([[0.25]], {"n": 1}) == [[0.25], [1, 0.25]]
    folder.run()
    outputs = folder.results()["mean"]["outputs"]
    assert [outputs["y"]["mean"], *outputs["v"]["mean"]] == pytest.approx([1, 1, 0.5], abs=0.01)


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_rebuild_during_a_run_stops_it_and_wastes_no_sample_that_was_under_way(folder, ranks):
    # The first sample ends well after the second has replaced the program, and a third has been refused.
    script = f"""cd {folder.path}; echo >> calls
    if mkdir first; then until [ -e rebuilt ]; do sleep 0.02; done; sleep 1
    elif [ ! -e rebuilt ]; then mv new code; touch rebuilt; fi
    echo y=$0"""
    shutil.copy(shutil.which("sh"), folder.path / "code")
    (folder.path / "new").write_bytes((folder.path / "code").read_bytes() + b"0")
    (folder.path / "new").chmod(0o755)
    folder.write(
        study_toml=f"""
        [model]
        command = ["./code", "-c", {json.dumps(script)}, "{{{{ a }}}}"]
        [inputs]
        a = {{ distribution = "uniform", low = 0, high = 1 }}
        [outputs]
        y = {{ pattern = 'y=(.*)' }}
        [steps.runs]
        method = "sample"
        samples = 6
        """
    )
    printed = folder.run(*([] if ranks else ["--workers", 2]), ranks=ranks, status=2)
    assert "the file ./code changed" in printed and len(folder.lines("calls")) == 2
    assert list(uq.Archive(folder.path / "study-results").to_frame()["status"]) == ["ok", "ok"]
