"""Puts into words why a job has not started."""

import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from gridlite_cli.reports.job_text import describe_start

_SHOWN = 6
_HOLDS = {
    "u": "It is on hold: `qrls {}` releases it.",
    "o": "An operator has put it on hold; `qrls -h o {}` releases it.",
    "s": "A manager has put it on hold; `qrls -h s {}` releases it.",
}
_PLACE = re.compile(r'(?:queue instance|in queue|at host|for queue|for host) "([^"]*)" ?')
# From Grid Engine's words, less the place, to ours.
_PLAINLY = (
    (r"^\(-l .*?\) ", ""),
    (r"^dropped because it is full", "all slots are in use"),
    (
        r"^dropped because it is temporarily not available",
        "the queue is down, suspended or in error",
    ),
    (r"^(dropped|cannot run|cannot start) because ", ""),
    (r"it offers only .c:(\w+)=(\S+)", r"only \2 of \1 is free"),
    (r"it offers only ..:(\w+)=(\S+)", r"\1 is \2"),
    (r"job requests unknown resource \((\w+)\)", r"there is no \1"),
    (r"it is not contained in its hard queue list \(-q\)", "not among the queues of -q"),
    (r'it exceeds limit ".*" in rule "(.*)"', r"the quota \1 is used up (see `qquota`)"),
    (r"job dropped because of user limitations", "you run as many jobs as maxujobs allows"),
    (
        r'^cannot run in PE "(.*)" because it only offers (\d+) slots',
        r"the PE \1 can gather only \2 slots",
    ),
)


def describe(job: dict[str, Any]) -> Iterator[str]:
    id, waiting = job["id"], job["waiting"]
    for error in waiting["errors"]:
        yield f"It is in state Eqw: {error}."
    if waiting["errors"]:
        yield (
            f"`qmod -cj {id}` lets it start, once that is mended or "
            f"all the same; `qdel {id}` removes it."
        )
    yield from (_HOLDS[kind].format(id) for kind in waiting["holds"])
    if ids := waiting["predecessors"]:
        yield f"It waits for job{'s' * (len(ids) > 1)} {', '.join(map(str, ids))} to end."
    if moment := waiting["not_before"]:
        yield (
            f"It may not start before {time.strftime('%m/%d/%Y %H:%M:%S', time.localtime(moment))}."
        )
    if limit := waiting["task_limit"]:
        yield f"No more than {limit} of its tasks may run at once (-tc, or max_aj_instances)."
    if "reasons" in waiting:
        yield from _obstacles(job)
        yield from _outlook(waiting)
        yield from _remedies(job)


def _obstacles(job: dict[str, Any]) -> Iterator[str]:
    waiting = job["waiting"]
    asked = [f"{job['slots']} slot{'s' * (job['slots'] > 1)}", *map("=".join, job["resources"])]
    if not waiting["can_ever_run"]:
        yield f"As things are set up, it can never run. It asks for {', '.join(asked)}, but:"
    elif ids := waiting["reservations"]:
        yield (
            f"There is room, but it is being kept for job {', '.join(map(str, ids))}, "
            "which this one would delay."
        )
        return
    elif waiting["reasons"]:
        yield f"It asks for {', '.join(asked)}, but:"
    places: defaultdict[str, list[str]] = defaultdict(list)
    for reason in waiting["reasons"]:
        plain = _PLACE.sub("", reason)
        for pattern, replacement in _PLAINLY:
            plain = re.sub(pattern, replacement, plain)
        plain = plain if waiting["can_ever_run"] else plain.replace(" is free", " exists")
        places[plain] += _PLACE.findall(reason)
    for plain, names in list(places.items())[:_SHOWN]:
        where = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        yield f"  {where}: {plain}" if where else f"  {plain}"
    if len(places) > _SHOWN:
        yield f"  and more: `qstat -j {job['id']}` has them all"


def _outlook(waiting: dict[str, Any]) -> Iterator[str]:
    if start := waiting.get("expected_start"):
        is_sure = start["is_reserved"] and not waiting["is_behind_own"]
        yield f"{'Expected' if is_sure else 'Earliest'} start: {describe_start(start)}."
    elif waiting["can_ever_run"] and waiting["reasons"]:
        yield "No start can be foreseen: the end of other jobs would not be enough."
    if waiting.get("is_behind_own"):
        yield "Other waiting jobs of its owner's go first."


def _remedies(job: dict[str, Any]) -> Iterator[str]:
    remedies = job["waiting"]["remedies"]
    for position, changes in enumerate(remedies[:3]):
        words = " and ".join(_change(*change[:3]) for change in changes)
        yield f"{'Or' if position else 'It could start now'} with {words}:"
        yield f"  {_command(job, changes)}"
    if not remedies and job["waiting"]["reasons"]:
        yield "No smaller request would start now."


def _change(subject: str, asked: str, fits: str) -> str:
    if subject == "slots":
        return f"{fits or 1} of its {asked} slots"
    if not fits:
        return f"no {subject} {asked}" if subject.startswith("-") else f"no {subject}={asked}"
    return f"{subject}={fits}" + (f" instead of {asked}" if asked else "")


def _command(job: dict[str, Any], changes: list[list[Any]]) -> str:
    words, resources = ["qalter"], dict(job["resources"])
    for subject, _, fits, _ in changes:
        if subject == "slots":
            words += "-pe", job["pe"], fits or "1"
        elif subject.startswith("-"):
            words += subject, "NONE"
        else:
            resources[subject] = fits
    if resources != dict(job["resources"]):
        # qalter replaces the whole list.
        words += "-l", ",".join(f"{n}={v}" for n, v in resources.items() if v) or "NONE"
    return shlex.join([*words, str(job["id"])])
