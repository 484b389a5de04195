"""The processes under a shepherd. As it is a subreaper, they are exactly the job's."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass

import psutil

# Reading a process's own list of children costs far less than reading all of /proc.
_KERNEL_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


@dataclass(slots=True)
class Sample:
    """Of the living processes, and of the children that they have waited for."""

    utime: float = 0
    stime: float = 0
    vmem: int = 0
    rss: int = 0


def children_of(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError, psutil.Error):
        if not _KERNEL_LISTS_CHILDREN:
            return [child.pid for child in psutil.Process(pid).children()]
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as file:
                children += map(int, file.read().split())
    return children


def descendants_of(pid: int) -> list[int]:
    """Parents come before their children."""
    found = children_of(pid)
    for each in found:
        found += children_of(each)
    return found


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def sample() -> Sample:
    """A parent is read before its children, so one that is reaped meanwhile never counts twice."""
    total = Sample()
    for pid in descendants_of(os.getpid()):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            times, memory = process.cpu_times(), process.memory_info()
            total.utime += times.user + times.children_user
            total.stime += times.system + times.children_system
            total.vmem += memory.vms
            total.rss += memory.rss
    return total


def proportional_memory() -> int:
    """Dearer to read than RSS, but pages that the job's processes share count once."""
    total = 0
    for pid in descendants_of(os.getpid()):
        with contextlib.suppress(psutil.Error):
            total += psutil.Process(pid).memory_full_info().pss
    return total


def strays(uid: int, marker: str, value: str) -> list[int]:
    """A user's processes with this variable: for when a shepherd and its parent both died."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.uids().real == uid and process.environ().get(marker) == value:
                found += [process.pid, *descendants_of(process.pid)]
    return found
