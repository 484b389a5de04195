"""Why a job does not start, as data. `gridlite.formats.reason_text` has Grid Engine's words."""

from typing import Literal, NamedTuple

Cause = Literal[
    # The job itself is not ready.
    "in_error",
    "held",
    "too_early",
    "task_limit",
    "bad_request",  # value: what is wrong with it
    # A queue instance takes no job at all.
    "no_queue_instance",
    "disabled",
    "in_maintenance",  # subject: its id; value: when it ends, if that is known
    "overloaded",  # value: the load threshold that it is over
    "unavailable",
    "full",
    # The host is closed to this job's owner.
    "jobs_fail_there",
    # The configuration keeps this job out of that place.
    "no_access",
    "wrong_project",  # subject: the job's project
    "wrong_job_class",  # subject: the job's class, if it has one
    "not_in_queue_list",
    "not_master_queue",
    "pe_not_in_queue",  # subject: the parallel environment
    "not_interactive",
    "not_batch",
    "not_checkpointing",  # subject: the checkpointing environment
    "old_host",
    "guests_only",
    "forced_resource",  # subject: the resource
    "unknown_resource",  # subject: the resource
    # There is too little of something.
    "shortfall",  # subject: the resource; value: how much is offered
    "exclusive_use",
    "quota",  # subject: SET/RULE; value: whom the rule counts it for
    "user_job_limit",
    "pe_slots",  # value: how many slots the parallel environment can gather
    "pe_fixed_slots",  # value: how many it must give on each host
    "delays_reservation",  # subject: the id of the job that has it
    # It would not end in time. The value is when the room is needed, in seconds since 1970.
    "reserved",  # subject: the id of the advance reservation
    "maintenance",  # subject: its id
    "host_ends",
    "pool_too_small",  # subject: the pool; value: the slots of all the hosts that it may have
    "calendar_closes",  # subject: the calendar
    # For a job of an advance reservation, whose id is the subject.
    "reservation_not_running",
    "not_in_reservation",
    "reservation_used_up",  # value: the resource
    # Stands for the rest of a long list.
    "more",  # value: how many
]


class PendingReason(NamedTuple):
    cause: Cause
    # Where the cause applies: `place` names the host, queue or parallel environment.
    level: Literal["", "global", "host", "queue", "pe"] = ""
    place: str = ""
    subject: str = ""
    value: str = ""
    # Of a shortfall: whether the value is (f)ixed, a (c)onsumable's or a (l)oad value.
    source: str = ""
