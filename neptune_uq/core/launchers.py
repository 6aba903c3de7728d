"""What each launcher and scheduler needs, so that a sample's code can be started from inside a running job.

No launcher is asked to bind: models/rank_watch.py does that, in the same way under all of them.
"""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from neptune_uq.core.slots import Changes, Slot, changed, short_name

Environment = Mapping[str, str]
LauncherName = Literal["srun", "hydra", "openmpi", "pals", "flux"]
# Tells a model process which launcher started its job, since that launcher's own variables are kept from it.
STARTED_BY = "NEPTUNE_UQ_LAUNCHER"


class Launcher(NamedTuple):
    """A program that starts the ranks of one MPI world.

    Args:
        sign: A variable that it sets in those ranks, and that no launcher before it in the table does.
        version: What its `mpiexec --version` says.
        words: Returns its command, to start a rank in each of some slots.
        remedy: What to set if the ranks do not make one world.
        fills_evenly: It puts as many ranks on each host as on the first, so the last must be the one with fewer.
    """

    sign: str
    version: str | None
    words: Callable[[Sequence[Slot], Environment], list[str]]
    remedy: str
    fills_evenly: bool = False


class BatchSystem(NamedTuple):
    """What gives a job its nodes. Each field but the first is about a launch from inside that job.

    Args:
        sign: A variable that every job has.
        allocation: From these mpiexec learns of the job, and would then fill its first node, whoever asks.
        requests: The starts of variables that describe the enclosing launch, and would be taken for this one's options.
        whole_job: Variables to set from others, which still describe the whole job.
        settings: Variables to set.
    """

    sign: str
    allocation: tuple[str, ...]
    requests: tuple[str, ...] = ()
    whole_job: Mapping[str, str] = {}
    settings: Mapping[str, str] = {}


def spans_hosts(slots: Sequence[Slot]) -> bool:
    return not all(slot.is_here for slot in slots)


def _counted_hosts(slots: Sequence[Slot]) -> str:
    return ",".join(f"{host}:{count}" for host, count in Counter(slot.host for slot in slots).items())


def _open_mpi(slots: Sequence[Slot], environment: Environment) -> list[str]:
    words = ["mpiexec", "-n", str(len(slots)), "--bind-to", "none", "--oversubscribe"]
    if not spans_hosts(slots):
        return words
    # Over ssh it passes on only the variables that it is asked to.
    passed = [name for name in environment if re.fullmatch(r"(?!SLURM|PBS_|LS[BF]_|SSH_|HOST|TMPDIR)[A-Za-z]\w*", name)]
    return [*words, "--host", _counted_hosts(slots), *(word for name in passed for word in ("-x", name))]


def _hydra(slots: Sequence[Slot], environment: Environment) -> list[str]:
    where = ["-hosts", _counted_hosts(slots)] if spans_hosts(slots) else ["-launcher", "fork"]
    return ["mpiexec", "-n", str(len(slots)), *where]


def _srun(slots: Sequence[Slot], environment: Environment) -> list[str]:
    hosts = ",".join(short_name(slot.host) for slot in slots)
    options = ["--cpu-bind=none", "--kill-on-bad-exit", "--export=ALL", "--distribution=arbitrary"]
    return ["srun", "-n", str(len(slots)), *options, f"--nodelist={hosts}"]


def _pals(slots: Sequence[Slot], environment: Environment) -> list[str]:
    counts = Counter(slot.host for slot in slots)
    where = ["--hosts", ",".join(counts), "--ppn", str(max(counts.values()))]
    # It would otherwise copy the program to each node, and Python does not run away from its libraries.
    return ["mpiexec", "-n", str(len(slots)), *where, "--cpu-bind", "none", "--no-transfer"]


def _flux(slots: Sequence[Slot], environment: Environment) -> list[str]:
    devices = [f"--gpus-per-task={len(slots[0].devices)}"] if slots[0].devices else []
    return ["flux", "run", f"--ntasks={len(slots)}", f"--cores-per-task={slots[0].threads or 1}", *devices]


_OWN_MPI = "Put the mpiexec of the MPI that the code was built with first on PATH, or give launcher in [model]."
LAUNCHERS = {
    "openmpi": Launcher("OMPI_COMM_WORLD_SIZE", r"Open MPI|OpenRTE", _open_mpi, _OWN_MPI),
    "hydra": Launcher("MPI_LOCALNRANKS", r"HYDRA|Intel\(R\) MPI", _hydra, _OWN_MPI),
    "srun": Launcher(
        "SLURM_STEP_NUM_TASKS",
        None,
        _srun,
        "Set SLURM_MPI_TYPE under [model.environment] to what the code's MPI takes: pmi2 for MPICH's relatives, pmix "
        "for Open MPI. `srun --mpi=list` shows the choices.",
    ),
    "pals": Launcher("PALS_RANKID", r"^mpiexec version", _pals, _OWN_MPI, fills_evenly=True),
    "flux": Launcher(
        "FLUX_TASK_RANK",
        None,
        _flux,
        "Flux shares no cores between jobs, so start the study with --workers in a `flux batch` script.",
    ),
}
# These choose the hosts and the cores themselves.
SELF_PLACING = ("flux", "aprun", "jsrun")

SCHEDULERS = {
    "slurm": BatchSystem(
        "SLURM_JOB_ID",
        allocation=("SLURM_JOBID", "SLURM_NODELIST"),
        requests=(
            *("SLURM_CPU_BIND", "SLURM_DISTRIBUTION", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_PROCID", "SLURM_HOSTFILE"),
            *("SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK"),
            *("SLURM_MEM_PER_", "SLURM_EXTERNAL_LAUNCHER", "SLURM_NNODES", "SLURM_EXACT"),
        ),
        whole_job={
            "SLURM_JOBID": "SLURM_JOB_ID",
            "SLURM_NODELIST": "SLURM_JOB_NODELIST",
            "SLURM_NNODES": "SLURM_JOB_NUM_NODES",
            "SLURM_TASKS_PER_NODE": "SLURM_JOB_CPUS_PER_NODE",
        },
        # srun's --overlap and --mem=0, for the srun that an mpiexec starts too. The enclosing step holds everything.
        settings={"SLURM_OVERLAP": "1", "SLURM_MEM_PER_NODE": "0"},
    ),
    "pbs": BatchSystem("PBS_JOBID", allocation=("PBS_NODEFILE", "PBS_ENVIRONMENT")),
    "lsf": BatchSystem("LSB_JOBID", allocation=("LSB_JOBID", "LSB_HOSTS", "LSB_MCPU_HOSTS")),
}
# Left to themselves, Open MPI 4 and 5, Intel MPI and MVAPICH bind every launch to the first cores of its node.
UNBOUND = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "I_MPI_PIN": "0",
    "MV2_ENABLE_AFFINITY": "0",
}
# What tells a process that it is one of a launcher's ranks. The user's own settings for MPI are not among them.
OF_A_RANK = re.compile(
    r"PMI_|PMIX_(?!MCA_)|PRTE_(?!MCA_)|HYDI_|MPI_LOCAL|MV2_COMM_WORLD_|PALS_|FLUX_(TASK|JOB|PMI|KVS)_"
    r"|HYDRA_(CONFIG_FILE|HOST_FILE|BINDING)|OMPI_(?!MCA_|ALLOW_RUN_AS_ROOT)"
    r"|OMPI_MCA_(ess|orte_|pmix$|rmaps_|num_procs|initial_wdir|mpi_oversubscribe|shmem_RUNTIME|PREFIXES)"
)
# With these, Open MPI 4 takes a lone process for a task of the step, and aborts.
OF_A_STEP = ("SLURM_STEP_ID", "SLURM_STEPID", "SLURM_STEP_NUM_TASKS", *SCHEDULERS["slurm"].allocation)


def started_by(environment: Environment) -> str | None:
    """Return the name of the launcher that started a process, or the job whose model process it is."""
    return next((name for name, row in LAUNCHERS.items() if row.sign in environment), environment.get(STARTED_BY))


def environment_outside_mpi() -> dict[str, str]:
    """Return this process's environment, for a child that is no rank of its MPI job."""
    own = dict(os.environ)
    if own.keys().isdisjoint(("PMI_RANK", "PMIX_RANK", *(row.sign for row in LAUNCHERS.values()))):
        own.pop("HYDRA_CONFIG_FILE", None)
        return own
    unset = [*filter(OF_A_RANK.match, own), *(OF_A_STEP if "SLURM_STEP_ID" in own else ())]
    return changed(own, {**dict.fromkeys(unset), STARTED_BY: started_by(own)})


def site_launcher() -> str:
    """Return the name of the launcher that started this job, or else of the one that is here."""
    if name := started_by(os.environ) or ("flux" if "FLUX_URI" in os.environ else None):
        return name
    if program := shutil.which("mpiexec"):
        return _kind_of(program)
    return "srun" if "SLURM_JOB_ID" in os.environ else "hydra"


@cache
def _kind_of(mpiexec: str) -> str:
    with suppress(OSError):
        said = subprocess.run([mpiexec, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
        for name, row in LAUNCHERS.items():
            if row.version and re.search(row.version, said):
                return name
    return "hydra"


def launch_environment(slots: Sequence[Slot]) -> dict[str, str]:
    """Return the environment in which any launcher, the user's own too, can start ranks in these slots."""
    environment, changes = environment_outside_mpi(), dict[str, str | None](UNBOUND)
    # PALS cannot start anything without its scheduler.
    keeps_to_this_host = not spans_hosts(slots) and site_launcher() != "pals"
    for scheduler in SCHEDULERS.values():
        if scheduler.sign in environment:
            changes |= _inside(scheduler, environment)
            changes |= dict.fromkeys(scheduler.allocation if keeps_to_this_host else ())
    return changed(environment, changes)


def _inside(scheduler: BatchSystem, environment: Environment) -> Changes:
    unset = dict.fromkeys(name for name in environment if name.startswith(scheduler.requests))
    return {**unset, **{name: environment.get(own) for name, own in scheduler.whole_job.items()}, **scheduler.settings}
