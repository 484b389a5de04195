"""A job's priority, and the parts that it is made of."""

from gridlite.model.jobs import JobSpec
from gridlite_master.scheduler.offers import matcher_for
from gridlite_master.state.cluster import Cluster
from gridlite_master.state.jobs import Demand, Job
from gridlite_master.views.paging import Item

# Urgency and tickets do not order jobs, so every job is in the middle of both scales.
LEVEL = 0.5


def priority_of(posix_priority: int) -> float:
    """Grid Engine's sum, with its default weights."""
    return _normalised(posix_priority) + 0.1 * LEVEL + 0.01 * LEVEL


def slots_wanted(spec: JobSpec) -> int:
    return min(low for low, _ in spec.slot_ranges) if spec.pe else 1


def urgencies(cluster: Cluster, job: Job) -> dict[str, float]:
    """What each hard request, and the slots, add to the job's urgency."""
    site = cluster.site
    requests = matcher_for(cluster.layout, Demand.of(job.owner, job.spec), "").hard
    slots = slots_wanted(job.spec)
    return {
        each.name: each.urgency * (1 if isinstance(value, str) else value * slots)
        for each, value in {**requests, site.complexes["slots"]: 1.0}.items()
        if each.urgency
    }


def standing_of(spec: JobSpec, urgency: float) -> Item:
    return {
        "posix_priority": spec.priority,
        "normalised_priority": _normalised(spec.priority),
        "urgency": urgency,
        "normalised_urgency": LEVEL,
        "normalised_tickets": LEVEL,
        "override_tickets": spec.override_tickets,
        "job_share": spec.job_share,
    }


def _normalised(posix_priority: int) -> float:
    return (posix_priority + 1024) / 2048
