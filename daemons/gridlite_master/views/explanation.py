"""All that `gridlite why` needs to know of a job."""

import math
from bisect import bisect_left
from itertools import islice

from gridlite.formats.reason_text import describe_reasons
from gridlite.gdi.messages.job_details import Explanation, RunSummary, WhyPending
from gridlite.model.devices import GPU
from gridlite.model.tasks import TaskSet, shortened
from gridlite_master.core.jobs.readiness import not_before, task_limit
from gridlite_master.core.scheduler.matching.candidates import matcher_for
from gridlite_master.core.scheduler.matching.capacity import MatchMode
from gridlite_master.core.scheduler.matching.consumption import kind_of
from gridlite_master.core.scheduler.matching.verify import could_run, reasons
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.jobs import CategoryKey, Job, Run
from gridlite_master.views.job_state import held_tasks, run_state, usage_of
from gridlite_master.views.pending_reasons import (
    PendingReasons,
    reservation_reasons,
    reservations_in_the_way,
)
from gridlite_master.views.pools import pool_waits
from gridlite_master.views.priorities import slots_wanted
from gridlite_master.views.suggestions import suggestions

_SHOWN = 5


def explain(cluster: Cluster, job: Job, only: int | None, with_items: bool = False) -> Explanation:
    """With `only`, the runs and the waiting are that one task's."""
    spec = job.spec
    runs = (run for task, run in job.runs.items() if only in (None, task))
    waits = job.pending if only is None else job.pending & job.only(only)
    return Explanation(
        id=job.id,
        name=spec.name,
        owner=job.owner.user,
        is_over=job.id not in cluster.jobs,
        array=spec.array,
        pe=spec.pe,
        slots=slots_wanted(spec),
        resources=spec.hard_resources,
        limits=matcher_for(cluster.queue_index, CategoryKey.of(job.owner, spec), "").limits,
        counts=job.counts(),
        first_failed=job.tasks.id_at(job.failed[0]) if job.failed else None,
        failed=shortened(job.tasks.describe(TaskSet(job.failed[:400])), 200),
        runs=[_summary(cluster, run, with_items) for run in islice(runs, _SHOWN)],
        retry_of=spec.retry_of,
        taken_once=[
            name
            for name, _ in spec.hard_resources
            if (known := cluster.config.complexes.get(name))
            and kind_of(known, CategoryKey.of(job.owner, spec)) in ("JOB", "HOST")
        ],
        waiting=_why_pending(cluster, job) if waits else None,
    )


def _summary(cluster: Cluster, run: Run, with_item: bool) -> RunSummary:
    return RunSummary(
        slots=run.slots,
        gpus=sum(len(each.get(GPU, ())) for each in (run.record.devices or {}).values()),
        item=run.job.item_of(run.key.task) if with_item else b"",
        task=run.key.task,
        state=run_state(cluster, run),
        hosts=list(run.record.hosts),
        hosts_down=[name for name in run.record.hosts if not cluster.hosts[name].is_up],
        started_at=run.record.started_at,
        ends_at=run.ends_at if run.ends_at < math.inf else None,
        usage=usage_of(run.samples.values()),
        subordinated_on=sorted(run.subordinated_on),
        requeue_reason=run.record.requeue_reason,
        requeue_at=run.record.preemption.deadline if run.record.preemption else None,
    )


def _why_pending(cluster: Cluster, job: Job) -> WhyPending:
    category_key, limit = CategoryKey.of(job.owner, job.spec), task_limit(cluster, job)
    claimed = (grant for each in cluster.claims.get(job.id, ()) for grant in each.preemption.grants)
    why = WhyPending(
        errors=[job.dependency_error]
        if job.dependency_error
        else list(islice(dict.fromkeys(job.errors.values()), _SHOWN)),
        holds=[kind for kind in "uos" if held_tasks(cluster, job, kind)],
        predecessors=sorted({*job.predecessors, *job.array_predecessors})[:20],
        not_before=not_before(cluster, job),
        task_limit=limit if 0 < limit <= len(job.runs) else None,
        can_ever_run=could_run(cluster, category_key, MatchMode.STATIC),
        claimed_hosts=sorted({grant.host for grant in claimed})[:_SHOWN],
        has_run=bool(job.attempts),
    )
    if id := job.spec.reservation:
        why.advance_reservation = id
        if (booking := cluster.timeline.bookings.get(id)) and not booking.is_active:
            why.reservation_starts_at = booking.start
        why.waits_for_reservation = bool(reservation_reasons(cluster, job))
    if why.claimed_hosts and not job.spec.array:
        return why
    if not why.can_ever_run:
        why.causes = reasons(cluster, category_key, MatchMode.STATIC)
    elif job.category and job.sort_key:
        why.causes = reasons(cluster, category_key, MatchMode.CURRENT)
        why.pools = pool_waits(cluster, category_key)
        why.reservations = reservations_in_the_way(cluster, job)
        why.is_behind_own = bool(
            bisect_left(cluster.category_heads[category_key.user], job.sort_key)
        )
        why.expected_start = PendingReasons(cluster).expected_start(
            cluster.jobs[job.category.first]
        )
    if why.causes is not None:
        why.reasons = describe_reasons(why.causes, category_key.hard_resources)
        why.remedies = suggestions(cluster, job)
    return why
