"""Reads the jobs that a command names: ID, ID.TASKS, names and patterns, with commas or blanks."""

from gridlite.errors import Refusal
from gridlite.text import is_number
from gridlite_cli.submission import values

Target = tuple[str, tuple[int, int, int] | None]


def read_targets(word: str) -> list[Target]:
    found: list[Target] = []
    for each in values.items(word):
        job, dot, tasks = each.partition(".")
        found.append((job, task_range(tasks)) if dot and is_number(job) else (each, None))
    return found


def with_tasks(targets: list[Target], text: str) -> list[Target]:
    """For -t, which applies to the jobs before it that have no tasks of their own."""
    if not targets:
        raise Refusal(f"ERROR! found lonely '-t {text}' option (no job before it)")
    tasks = task_range(text)
    return [(job, own or tasks) for job, own in targets]


def task_range(text: str) -> tuple[int, int, int]:
    try:
        return values.task_range(text)
    except Refusal as refusal:
        raise Refusal(refusal.message, "write tasks as first[-last[:step]]") from None
