"""The job templates on a real SLURM. Run as root, with slurm-wlm, munge and iproute2, and NEPTUNE_UQ_SLURM=1."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import neptune_uq as uq

pytestmark = pytest.mark.skipif(not os.environ.get("NEPTUNE_UQ_SLURM"), reason="set NEPTUNE_UQ_SLURM=1")

ROOT = Path(__file__).parents[2]
MODEL = """
    import time
    def solve(x, *, pause):
        time.sleep(pause)
        with open("calls", "a") as log:
            print(x["a"], file=log)
        return {"y": x["a"]}
"""
STEPS = """
    [inputs]
    a = { distribution = "uniform", low = 0, high = 1 }
    [steps.runs]
    method = "sample"
    samples = 40
"""
STUDY = '[model]\nuse = "model.py:solve"\noptions = { pause = 0 }' + STEPS


def under_slurm(folder, script):
    """Run shell commands, in which $JOBS is the templates' folder, and return what they and their jobs printed."""
    with tempfile.TemporaryDirectory() as state:
        done = subprocess.run(
            [
                "unshare",
                "-n",
                sys.executable,
                Path(__file__).with_name("private_slurm.py"),
                state,
                "bash",
                "-ec",
                script,
            ],
            cwd=folder.path,
            env=os.environ | {"JOBS": str(ROOT / "jobs"), "SCALING_SCRIPT": str(ROOT / "benchmarks/scaling.py")},
            capture_output=True,
            text=True,
        )
    printed = done.stdout + done.stderr + "".join(log.read_text() for log in folder.path.glob("slurm-*.out"))
    assert done.returncode == 0, printed
    return printed


def test_one_node_and_many_ranks_agree(folder):
    folder.write(model_py=MODEL, study_toml=STUDY)
    under_slurm(
        folder,
        """sbatch --wait -c 3 $JOBS/one-node.sbatch study.toml --output node
        sbatch --wait -n 16 $JOBS/512-ranks.sbatch study.toml --output ranks""",
    )
    assert folder.results("node") == folder.results("ranks")


def test_a_job_drains_at_its_time_limit_and_requeues_until_done(folder):
    folder.write(model_py=MODEL, study_toml=STUDY.replace("pause = 0", "pause = 4"))
    printed = under_slurm(
        folder,
        """sbatch -n 3 --time=2 --signal=USR1@50 $JOBS/requeue.sbatch study.toml
        while [ -n "$(squeue -h)" ]; do sleep 1; done""",
    )
    assert "Stopped by SIGUSR1" in printed and folder.results()["runs"]["evaluations"] == 40
    assert len(set(folder.lines("calls"))) == 40 >= len(folder.lines("calls")) - 2


def test_separate_worlds_are_refused(folder):
    folder.write(model_py=MODEL, study_toml=STUDY)
    assert "world of its own" in under_slurm(folder, "! srun -n 3 --mpi=none python -m neptune_uq.run study.toml")


def test_multi_rank_3d_samples(folder, monkeypatch):
    # Ranks of a team spin while they wait for each other, so a team must not outnumber the cores.
    monkeypatch.setenv("CHEAPER", "--set steps.flux.rtol=0.2 --set model.fidelities.3=")
    under_slurm(folder, "sbatch --wait -n 3 $JOBS/multi-rank-3d.sbatch $JOBS/multi-rank-3d.toml $CHEAPER")
    assert folder.results("multi-rank-3d-results")["flux"]["converged"]


def test_an_external_code_gets_a_job_step_on_its_samples_ranks(folder):
    folder.write(
        code_py="import sys\nfrom mpi4py import MPI\nprint('total', MPI.COMM_WORLD.allreduce(float(sys.argv[1])))",
        study_toml='[model]\ncommand = ["python", "./code.py", "{{ a }}"]\nfidelities = [{ ranks = 2 }]\n'
        "[outputs]\ny = { pattern = 'total (.*)' }" + STEPS.replace("40", "6"),
    )
    under_slurm(folder, "sbatch --wait -n 5 $JOBS/512-ranks.sbatch study.toml")
    rows = uq.Archive(folder.path / "study-results").to_frame()
    assert len(rows) == 6 and list(rows["y"]) == list(2 * rows["a"])


def test_the_scaling_study(folder):
    printed = under_slurm(
        folder, "FEWEST_WORKERS=2 sbatch --wait -n 5 $JOBS/scaling.sbatch --finest 0.1 --strong-workers 4"
    )
    assert printed.count("efficiency") == 4 and (folder.path / "scaling.png").exists()
