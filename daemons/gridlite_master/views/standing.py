"""A job's priority, and the parts that it is made of."""

from gridlite.model.jobs import JobSpec
from gridlite_master.scheduler.priority import standing_of
from gridlite_master.state.cluster import Cluster
from gridlite_master.state.jobs import Job
from gridlite_master.views.paging import Item


class Priorities:
    """Most jobs in a long list are alike, so each kind's priority is worked out once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._known: dict[object, float] = {}
        self._age_counts = bool(cluster.site.scheduler.weights["waiting_time"])

    def of(self, job: Job) -> float:
        spec = job.spec
        kind = (
            *(job.owner.user, spec.project, spec.priority, spec.override_tickets, spec.deadline),
            *(spec.hard_resources, spec.slot_ranges, self._age_counts and job.id),
        )
        if (priority := self._known.get(kind)) is None:
            priority = self._known[kind] = standing_of(self._cluster, job).priority
        return priority


def slots_wanted(spec: JobSpec) -> int:
    return min(low for low, _ in spec.slot_ranges) if spec.pe else 1


def parts_of(cluster: Cluster, job: Job) -> Item:
    standing, spec = standing_of(cluster, job), job.spec
    tickets = standing.tickets
    return standing._asdict() | {
        "posix_priority": spec.priority,
        "urgency": standing.resource_urgency + standing.waiting_urgency + standing.deadline_urgency,
        "job_share": spec.job_share,
        "override_tickets": spec.override_tickets,
        "tickets": {
            "total": int(sum(tickets) + spec.override_tickets),
            "override": int(tickets.override + spec.override_tickets),
            "functional": int(tickets.functional),
            "share_tree": int(tickets.share_tree),
        },
    }
