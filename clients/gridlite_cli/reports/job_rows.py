"""Arranges the master's rows of jobs: by queue instance, by slot and by array task."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    Row = dict[str, Any]


def by_instance(runs: Iterable[Row], everywhere: bool) -> dict[str, list[Row]]:
    """Each run where its script is, or `everywhere` that it has slots, with those slots."""
    grouped: dict[str, list[Row]] = {}
    for run in runs:
        lead = run["grants"][0][0]
        shares: dict[str, int] = {}
        for instance, slots in run["grants"] if everywhere else [(lead, run["slots"])]:
            shares[instance] = shares.get(instance, 0) + slots
        for instance, slots in shares.items():
            share = run | {"queue": instance, "slots": slots, "granted_slots": run["slots"]}
            grouped.setdefault(instance, []).append(share)
    return grouped


def by_slot(shares: Iterable[Row]) -> Iterator[Row]:
    """A row for the script, and one for each slot that is there for tasks."""
    for share in shares:
        leads = share["queue"] == share["grants"][0][0]
        for_tasks = share["slots"] - (leads and share.get("job_is_first_task", True))
        roles = ["MASTER"] * leads + ["SLAVE"] * for_tasks
        here = share.get("hosts", {}).get(share["queue"].partition("@")[2], {})
        names = list(here.get("tasks", ())[:for_tasks])
        if len(names) < len(roles):
            names.insert(0, "")
        for position, role in enumerate(roles):
            name = names[position] if position < len(names) else ""
            # Usage is known by host, so it is a task's own only if nothing else runs there.
            alone = role == "MASTER" or (name and not leads and len(here["tasks"]) == 1)
            yield share | {
                "role": role,
                "slots": 1,
                "continues": position > 0,
                "pe_task": name,
                "usage": here.get("usage") if alone else None,
            }


def by_task(rows: Iterable[Row]) -> Iterator[Row]:
    """A row for each task of an array."""
    for row in rows:
        for span in row["tasks"].split(","):
            if "-" in span:
                first, last, step = map(int, span.replace("-", ":").split(":"))
                yield from (row | {"tasks": str(id)} for id in range(first, last + 1, step))
            else:
                yield row | {"tasks": span}
