"""How much memory a node offers, and how much a model process takes."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def available_memory() -> int:
    """Return the bytes that this job may still use here: the least of the node's, its control group's and SLURM's."""
    limits = [psutil.virtual_memory().available]
    with suppress(OSError):
        group = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError, KeyError):
                used = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())["anon"]
                limits.append(int((folder / "memory.max").read_text()) - int(used))
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_MEM_PER_NODE"]) << 20)
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_MEM_PER_CPU"]) * int(os.environ["SLURM_CPUS_ON_NODE"]) << 20)
    # SLURM writes 0 for "all of it".
    return min(limit for limit in limits if limit)


def family(process: int) -> list[int]:
    """Return a process and all its descendants."""
    try:
        # psutil reads every process on the node to find children, which hundreds of workers cannot each afford.
        listed = [path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children")]
        children = " ".join(listed).split() if listed else [child.pid for child in psutil.Process(process).children()]
    except (OSError, psutil.Error):
        return [process]
    return [process, *(member for child in children for member in family(int(child)))]


def footprint(process: int) -> int:
    """Return the peak bytes that a process and its descendants hold, not counting libraries, which are shared."""
    total = 0
    for member in family(process):
        with suppress(OSError, KeyError, psutil.Error):
            if psutil.LINUX:
                status = dict(line.split(":", 1) for line in Path(f"/proc/{member}/status").read_text().splitlines())
                peak, mapped, shared = (int(status[key].split()[0]) for key in ("VmHWM", "RssFile", "RssShmem"))
                total += (peak - mapped - shared) << 10
            else:
                total += psutil.Process(member).memory_info().rss
    return total
