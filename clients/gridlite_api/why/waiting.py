"""Puts into words why a job has not started."""

import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator

from gridlite.formats.dates import show_moment
from gridlite.formats.reason_text import describe_reasons, time_of
from gridlite.gdi.messages.job_details import ExpectedStart, Explanation, Suggestion, WhyPending
from gridlite.gdi.messages.pools import PoolWait
from gridlite.model.reasons import Cause, PendingReason
from gridlite.text import counted

_SHOWN = 6
_HOLDS = {
    "u": "It is on hold: `qrls {}` releases it.",
    "o": "An operator has put it on hold; `qrls -h o {}` releases it.",
    "s": "A manager has put it on hold; `qrls -h s {}` releases it.",
}
_POOL_OBSTACLES = {
    "full": "that pool has as many as it may",
    "paused": "that pool is paused",
    "failing": "they fail to start",
    "unwatched": "its scaler is not running: `gridlite up` starts it",
}
# Our own words, where they are plainer than Grid Engine's. The host or queue is printed first.
_PLAINLY: dict[Cause, str] = {
    "no_queue_instance": "no queue has a host",
    "disabled": "it is disabled",
    "in_maintenance": "it is closed for maintenance {subject} (see `gridlite maintenance`)",
    "maintenance": "the job might not end before maintenance {subject} begins at {time}",
    "host_ends": "the job might not end before the host does, at {time}",
    "pool_too_small": "the {value} slots of the pool {subject} are too few, or too far apart",
    "reserved": "advance reservation {subject} has it from {time} (see `qrstat -ar {subject}`)",
    "calendar_closes": "the job might not end before the calendar {subject} closes it at {time}",
    "not_in_reservation": "not part of advance reservation {subject}",
    "reservation_used_up": "too little {value} is left in advance reservation {subject}",
    "overloaded": "it is overloaded: {value}",
    "unavailable": "the queue is down, suspended or in error",
    "full": "all slots are in use",
    "jobs_fail_there": "your jobs have failed there at once (see `gridlite status`)",
    "no_access": "you have no permission for it",
    "wrong_project": "the job's project may not run there",
    "wrong_job_class": "its jc_list takes only other job classes (see -jc)",
    "not_in_queue_list": "not among the queues of -q",
    "not_master_queue": "not among the queues of -masterq",
    "pe_not_in_queue": 'PE "{subject}" is not in pe list',
    "not_interactive": "it is not of type interactive",
    "not_batch": "it is not of type batch",
    "not_checkpointing": '"{subject}" is not in its ckpt_list',
    "old_host": "it runs a release of gridlite that is too old for this job",
    "guests_only": "its jobs may be requeued, so it takes no interactive job and none with -r n",
    "forced_resource": "it takes only jobs that ask for {subject}",
    "unknown_resource": "there is no {subject}",
    "exclusive_use": "it is in exclusive use, or not empty for an exclusive job",
    "quota": "the quota {subject} is used up (see `qquota`)",
    "user_job_limit": "you run as many jobs as maxujobs allows",
    "pe_slots": "the PE {place} can gather only {value} slots",
}


def describe(job: Explanation, waiting: WhyPending) -> Iterator[str]:
    id = job.id
    for error in waiting.errors:
        yield f"It is in state Eqw: {error}."
    if found := re.match(r"--after-ok .* job ([0-9]+) has failed", "".join(waiting.errors)):
        yield f"It goes on by itself once `gridlite retry {found[1]}` has mended all that failed."
    if waiting.errors:
        yield (
            f"`qmod -cj {id}` lets it start, once that is mended or "
            f"all the same; `qdel {id}` removes it."
        )
    if hosts := waiting.claimed_hosts:
        yield f"Room is being made for it on {', '.join(hosts)}: it starts once guests have left."
    yield from (_HOLDS[kind].format(id) for kind in waiting.holds)
    if ids := waiting.predecessors:
        yield f"It waits for job{'s' * (len(ids) > 1)} {', '.join(map(str, ids))} to end."
    if moment := waiting.not_before:
        yield (
            f"It may not start before {time.strftime('%m/%d/%Y %H:%M:%S', time.localtime(moment))}."
        )
    if moment := waiting.reservation_starts_at:
        begins = f"which begins at {show_moment(moment)}"
        yield f"It waits for advance reservation {waiting.advance_reservation}, {begins}."
    elif waiting.waits_for_reservation:
        yield (
            f"Its advance reservation {waiting.advance_reservation} is in error, or is over: "
            f"see `qrstat -ar {waiting.advance_reservation}`. `qalter -ar 0 {id}` takes it out."
        )
    if limit := waiting.task_limit:
        yield f"No more than {limit} of its tasks may run at once (-tc, or max_aj_instances)."
    yield from map(_from_pool, waiting.pools)
    # What keeps it off the present hosts no longer matters.
    is_provided_for = any(each.hosts and not each.obstacle for each in waiting.pools)
    if waiting.causes is not None and not is_provided_for:
        yield from _pending_reasons(job, waiting)
        yield from expected_start(waiting)
        yield from _suggestions(job, waiting)


def _from_pool(wait: PoolWait) -> str:
    said = f" ({wait.text})" if wait.text else ""
    awaited = f"It is waiting for {counted(wait.hosts, 'host')} from {wait.pool}"
    if wait.asked_at:
        age = round(max(0, time.time() - wait.asked_at))
        return f"{awaited}, asked for {f'{age} s' if age < 120 else f'{age // 60} min'} ago{said}."
    if wait.obstacle:
        return f"Hosts from {wait.pool} could run it, but {_POOL_OBSTACLES[wait.obstacle]}{said}."
    if wait.hosts:
        return f"{awaited}, about to be asked for."
    return f"Hosts from {wait.pool} could run it, when its turn comes."


def _pending_reasons(job: Explanation, waiting: WhyPending) -> Iterator[str]:
    asked = [f"{job.slots} slot{'s' * (job.slots > 1)}", *map("=".join, job.resources)]
    if not waiting.can_ever_run:
        yield f"As things are set up, it can never run. It asks for {', '.join(asked)}, but:"
    elif ids := waiting.reservations:
        yield (
            f"There is room, but it is being kept for job {', '.join(map(str, ids))}, "
            "which this one would delay."
        )
        return
    elif waiting.causes:
        yield f"It asks for {', '.join(asked)}, but:"
    places: defaultdict[str, list[str]] = defaultdict(list)
    for reason in waiting.causes or ():
        is_named_apart = reason.level in ("host", "queue")
        places[_plainly(reason, waiting.can_ever_run)] += [reason.place] * is_named_apart
    for plain, names in list(places.items())[:_SHOWN]:
        where = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        yield f"  {where}: {plain}" if where else f"  {plain}"
    if len(places) > _SHOWN:
        yield f"  and more: `qstat -j {job.id}` has them all"


def _plainly(reason: PendingReason, can_ever_run: bool) -> str:
    if reason.cause == "shortfall" and reason.source == "c":
        return f"only {reason.value} of {reason.subject} {'is free' if can_ever_run else 'exists'}"
    if reason.cause == "shortfall":
        return f"{reason.subject} is {reason.value}"
    if reason.cause in _PLAINLY and (reason.cause, reason.level) != ("no_access", "pe"):
        return _PLAINLY[reason.cause].format(
            place=reason.place, subject=reason.subject, value=reason.value, time=time_of(reason)
        )
    return describe_reasons([reason], ())[0]


def expected_start(waiting: WhyPending) -> Iterator[str]:
    if start := waiting.expected_start:
        is_sure = start.is_reserved and not waiting.is_behind_own
        yield f"{'Expected' if is_sure else 'Earliest'} start: {describe_start(start)}."
    elif waiting.can_ever_run and waiting.causes and not waiting.pools:
        yield "No start can be foreseen: the end of other jobs would not be enough."
    if waiting.is_behind_own:
        yield "Other waiting jobs of its owner's go first."


def describe_start(start: ExpectedStart) -> str:
    if start.time:
        text = time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(start.time))
    elif jobs := ", ".join(map(str, start.unlimited_jobs)):
        text = f"unknown, as it waits for jobs with no h_rt: {jobs}"
    else:
        text = "unknown, as jobs ahead of it have no h_rt"
    where = f" on {', '.join(start.hosts)}" if start.hosts else ""
    return f"{text} (reserved{where})" if start.is_reserved else text


def _suggestions(job: Explanation, waiting: WhyPending) -> Iterator[str]:
    suggestions = waiting.remedies
    for position, changes in enumerate(suggestions[:3]):
        yield f"{'Or' if position else 'It could start now'} with {describe_changes(changes)}:"
        yield f"  {shlex.join(['qalter', *options_for(job, changes), str(job.id)])}"
    if not suggestions and waiting.causes:
        yield "No smaller request would start now."


def describe_changes(changes: list[Suggestion]) -> str:
    return " and ".join(_change(each.subject, each.asked, each.fits) for each in changes)


def _change(subject: str, asked: str, fits: str) -> str:
    if subject == "slots":
        return f"{fits or 1} of its {asked} slots"
    if not fits:
        return f"no {subject} {asked}" if subject.startswith("-") else f"no {subject}={asked}"
    return f"{subject}={fits}" + (f" instead of {asked}" if asked else "")


def options_for(job: Explanation, changes: list[Suggestion]) -> list[str]:
    """Those of qalter."""
    words: list[str] = []
    resources = dict(job.resources)
    for subject, fits in ((change.subject, change.fits) for change in changes):
        if subject == "slots":
            words += "-pe", job.pe, fits or "1"
        elif subject.startswith("-"):
            words += subject, "NONE"
        else:
            resources[subject] = fits
    if resources != dict(job.resources):
        # qalter replaces the whole list.
        words += "-l", ",".join(f"{n}={v}" for n, v in resources.items() if v) or "NONE"
    return words
