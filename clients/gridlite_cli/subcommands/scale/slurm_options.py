"""What has to be known of Slurm's options, and of the allocation that a host runs in."""

import os
import re
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from gridlite.errors import Refusal

# Each would break the rule that a host is one job on one node, which the scaler can find again.
_NOT_TAKEN = {
    "-J": "--job-name", "-a": "--array", "-N": "--nodes", "-M": "--clusters", "-W": "--wait",
    "-n": "--ntasks", "--wrap": "--wrap", "--requeue": "--requeue", "--test-only": "--test-only",
}  # fmt: skip
_TIME = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,7})(?::([0-9]{1,7}))?(?::([0-9]{1,7}))?")
_SETTINGS = "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"
SQUEUE_SECONDS = 30


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each with its value, or with the word that follows, in case that is its value."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            yield name, value if equals else following
        elif word.startswith("-"):
            yield word[:2], word[2:] or following


def check(words: list[str]) -> None:
    for name, value in _options(words):
        full = _NOT_TAKEN.get(name, name)
        if full in _NOT_TAKEN.values() and not (full in ("--nodes", "--ntasks") and value == "1"):
            hint = "each host is one job on one node: --slots and --max-hosts say how much to take"
            raise Refusal(f"sbatch's {name} cannot be used for a pool", hint, 2)


def time_limit(words: list[str]) -> float:
    given = [value for name, value in _options(words) if name in ("-t", "--time")]
    return seconds_in(given[-1] if given else os.environ.get("SBATCH_TIMELIMIT", ""))


def seconds_in(text: str) -> float:
    """Of M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. 0 for no limit, or for anything else."""
    if not (found := _TIME.fullmatch(text.strip())):
        return 0
    days, *parts = found.groups()
    numbers = [int(each) for each in parts if each]
    units = (3600, 60, 1) if days or len(numbers) == 3 else (60, 1)
    seconds = 86400 * int(days or 0) + sum(
        n * unit for n, unit in zip(numbers, units, strict=False)
    )
    return seconds if seconds <= 366 * 86400 else 0


def outside_any_job(environment: dict[str, str]) -> dict[str, str]:
    """A pool may be added from inside a Slurm job, whose variables its hosts would inherit."""
    return {
        name: value
        for name, value in environment.items()
        if name in _SETTINGS or not name.startswith(("SLURM_", "SLURMD_", "CUDA_VISIBLE_DEVICES"))
    }


class Allocation(NamedTuple):
    """Each number is 0 if Slurm does not say."""

    cpus: int
    memory: int
    seconds_left: float
    # As in CUDA_VISIBLE_DEVICES.
    gpus: str


def own_allocation() -> Allocation:
    def number(name: str) -> int:
        return int(text) if (text := os.environ.get(name, "")).isdecimal() else 0

    cpus = number("SLURM_CPUS_ON_NODE")
    megabytes = number("SLURM_MEM_PER_NODE") or cpus * number("SLURM_MEM_PER_CPU")
    # A span rather than a moment, as the node's clock and the master's may differ.
    command = "squeue", "--noheader", "--format=%L", f"--job={os.environ.get('SLURM_JOB_ID', '')}"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, env=plain, capture_output=True, timeout=SQUEUE_SECONDS)
        left = seconds_in(os.fsdecode(done.stdout))
    except (OSError, subprocess.TimeoutExpired):
        left = 0
    return Allocation(cpus, megabytes << 20, left, os.environ.get("CUDA_VISIBLE_DEVICES", ""))
