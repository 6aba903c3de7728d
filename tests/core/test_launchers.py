"""The commands for launchers that this machine may not have. tests/cluster runs srun and Open MPI for real."""

import pytest

from neptune_uq.core.launchers import LAUNCHERS
from neptune_uq.core.slots import Slot

SLOTS = [Slot(host, devices=("0",), threads=4) for host in ("n1.site", "n1.site", "n2.site")]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("openmpi", ["-n 3", "--host n1.site:2,n2.site:1 -x PATH"]),
        ("hydra", ["-n 3 -hosts n1.site:2,n2.site:1"]),
        ("srun", ["-n 3", "--distribution=arbitrary --nodelist=n1,n1,n2"]),
        ("pals", ["-n 3 --hosts n1.site,n2.site --ppn 2"]),
        ("flux", ["--ntasks=3 --cores-per-task=4 --gpus-per-task=1"]),
    ],
)
def test_each_launcher_is_told_where_the_ranks_go(name, parts):
    command = " ".join(LAUNCHERS[name].words(SLOTS, {"PATH": "/bin", "SLURM_JOB_ID": "7"}))
    assert all(part in command for part in parts) and "SLURM_JOB_ID" not in command


@pytest.mark.parametrize("name", ["openmpi", "hydra"])
def test_ranks_on_this_machine_need_no_login(name):
    assert "localhost" not in " ".join(LAUNCHERS[name].words([Slot("localhost")] * 2, {}))
