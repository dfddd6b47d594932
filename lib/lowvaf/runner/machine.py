"""How many workers this machine, container or batch job has room for."""

import os
from contextlib import suppress
from pathlib import Path

BYTES_A_WORKER = 1 << 30
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, usable_memory() // BYTES_A_WORKER))


def usable_memory() -> int:
    """In bytes: the least of the machine's memory, the limits of this process's control groups, and Slurm's grant."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _limit_files():
        with suppress(OSError, ValueError):  # A group with no limit says `max`.
            limits.append(int(path.read_text()))
    megabytes = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", megabytes)):
        limits.append(megabytes << 20)
    return min(limits)


def _limit_files() -> list[Path]:
    """Of cgroups version 2 and 1. A limit on a group holds for all the groups inside it."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    folders = {folder for group in groups for folder in (group, *group.parents)}
    return [
        path
        for folder in folders
        for path in (CGROUPS / folder / "memory.max", CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    ]
