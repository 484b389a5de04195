"""What Python's standard library does not reach."""

import os
from functools import cache
from itertools import chain
from pathlib import Path


def cpus_of(cores: tuple[int, ...]) -> list[int]:
    """The threads that we may use of these cores, which are counted across the sockets."""
    usable = frozenset(os.sched_getaffinity(0))
    chosen = (cpus for at, cpus in enumerate(_threads_by_core(usable)) if at in cores)
    return sorted(usable.intersection(chain.from_iterable(chosen)))


@cache
def _threads_by_core(_usable: frozenset[int]) -> list[list[int]]:
    """Slow on a large host, so it is read again only when CPUs have come or gone."""
    threads: dict[tuple[int, ...], list[int]] = {}
    for directory in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology"):
        core = tuple(int((directory / n).read_text()) for n in ("physical_package_id", "core_id"))
        threads.setdefault(core, []).append(int(directory.parent.name[3:]))
    return [cpus for _, cpus in sorted(threads.items())]
