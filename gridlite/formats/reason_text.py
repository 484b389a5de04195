"""Grid Engine's words for why a job does not start, as `qstat -j` and `-w v` print them."""

from collections.abc import Iterable

from gridlite.formats.dates import show_moment
from gridlite.model.reasons import Cause, PendingReason

_DROPPED = 'queue instance "{place}" dropped because '
_IN_QUEUE = 'cannot run in queue "{place}" because '
_IN_PE = 'cannot run in PE "{place}" because '
_TEXTS: dict[Cause, str] = {
    "in_error": "Job is in error state",
    "held": "Job is in hold state",
    "too_early": "execution time not reached",
    "task_limit": "not all array tasks may be started due to 'max_aj_instances'",
    "bad_request": "cannot run: {value}",
    "no_queue_instance": "cannot run because no queue has a host",
    "disabled": _DROPPED + "it is disabled",
    "overloaded": _DROPPED + "it is overloaded: {value}",
    "unavailable": _DROPPED + "it is temporarily not available",
    "full": _DROPPED + "it is full",
    "jobs_fail_there": 'cannot run at host "{place}" because jobs of its owner fail there',
    "no_access": 'has no permission for {level} "{place}"',
    "wrong_project": '({project}) does not have the correct project to run in {level} "{place}"',
    "wrong_job_class": _IN_QUEUE + "its jc_list does not have the job's class",
    "not_in_queue_list": _IN_QUEUE + "it is not contained in its hard queue list (-q)",
    "not_master_queue": 'cannot start in queue "{place}" because of its -masterq',
    "pe_not_in_queue": _IN_QUEUE + 'PE "{subject}" is not in pe list',
    "not_interactive": _IN_QUEUE + "it is not of type interactive",
    "not_batch": _IN_QUEUE + "it is not of type batch",
    "not_checkpointing": (
        'cannot run in queue instance "{place}" because it is not of type checkpointing'
    ),
    "old_host": 'cannot run at host "{place}" because its release is too old for this job',
    "guests_only": _IN_QUEUE + "its jobs may be requeued, and this one is interactive or has -r n",
    "forced_resource": (
        "does not request 'forced' resource \"{subject}\" of queue instance {place}"
    ),
    "unknown_resource": "{asked} " + _IN_QUEUE + "job requests unknown resource ({subject})",
    "shortfall": (
        "{asked} cannot run {where} because it offers only {level[0]}{source}:{subject}={value}"
    ),
    "exclusive_use": _IN_QUEUE + "of exclusive use",
    "quota": 'cannot run because it exceeds limit "{value}/" in rule "{subject}"',
    "user_job_limit": "job dropped because of user limitations",
    "pe_slots": _IN_PE + "it only offers {value} slots",
    "pe_fixed_slots": _IN_PE + "it gives exactly {value} slots on each host",
    "delays_reservation": "cannot run because it would delay the reservation of job {subject}",
    "in_maintenance": _DROPPED + "it is closed for maintenance {subject}",
    "reserved": _IN_QUEUE + "advance reservation {subject} has it from {time}",
    "maintenance": (
        'cannot run at host "{place}" because it would not end before maintenance {subject} '
        "at {time}"
    ),
    "host_ends": 'cannot run at host "{place}" because it would not end before that does at {time}',
    "pool_too_small": 'cannot run in pool "{subject}" because its {value} slots do not suit',
    "calendar_closes": _IN_QUEUE + 'it would not end before calendar "{subject}" closes at {time}',
    "reservation_not_running": "Job's advance reservation {subject} is not running",
    "not_in_reservation": _IN_QUEUE + "it was not reserved by advance reservation {subject}",
    "reservation_used_up": _IN_QUEUE + "advance reservation {subject} has too little {value} left",
    "more": "and {value} more",
}
_WHERE = {"global": "globally", "host": 'at host "{}"', "queue": 'in queue "{}"'}


def describe_reasons(
    reasons: Iterable[PendingReason], hard_resources: Iterable[tuple[str, str]]
) -> list[str]:
    """`hard_resources` is the job's -l, which some of the texts repeat."""
    asked = f"(-l {','.join(map('='.join, hard_resources)) or 'NONE'})"
    return [_describe(reason, asked) for reason in reasons]


def time_of(reason: PendingReason) -> str:
    """For those causes whose value is a moment."""
    has_one = reason.cause in (
        "reserved",
        "maintenance",
        "host_ends",
        "calendar_closes",
        "in_maintenance",
    )
    return show_moment(float(reason.value)) if has_one and reason.value else ""


def _describe(reason: PendingReason, asked: str) -> str:
    if (reason.cause, reason.level) == ("no_access", "pe"):
        return _IN_PE.format(place=reason.place) + "it has no permission for it"
    return _TEXTS[reason.cause].format(
        level=reason.level,
        place=reason.place,
        subject=reason.subject,
        value=reason.value,
        source=reason.source,
        asked=asked,
        time=time_of(reason),
        where=_WHERE.get(reason.level, "").format(reason.place),
        project=f"project {reason.subject}" if reason.subject else "no project",
    )
