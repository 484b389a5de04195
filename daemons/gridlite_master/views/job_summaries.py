"""Each job in one row, whether it is queued or over."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gridlite.errors import Refusal
from gridlite.gdi.message import Page
from gridlite.gdi.messages.history import TaskRecord
from gridlite.gdi.messages.overview import JobState, JobSummary, ListUsage, RunUsage, SummariseJobs
from gridlite.model import causes
from gridlite.model.devices import GPU
from gridlite.model.jobs import Caller, JobSpec
from gridlite.model.tasks import SINGLE_TASK, TaskSet
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.effects import Summary
from gridlite_master.core.state.jobs import Job
from gridlite_master.views import job_state, paging
from gridlite_master.views.paging import Step
from gridlite_master.views.priorities import slots_wanted

TASKS_WITH_USAGE = 4
_ROW_COST = 10
_LARGEST = 1 << 62


class _Needs(NamedTuple):
    slots: int
    memory: int
    gpus: int
    time_limit: int


def _needs(cluster: Cluster, spec: JobSpec) -> _Needs:
    slots, amounts = slots_wanted(spec), {"memory": 0.0, GPU: 0.0, "h_rt": 0.0}
    for name, text in spec.hard_resources:
        kind = "memory" if name in causes.REQUESTS[causes.MEMORY] else name
        if kind not in amounts or (known := cluster.config.complexes.get(name)) is None:
            continue
        try:
            amount = float(known.parse(text))
        except (Refusal, ValueError):  # the complex has changed since
            continue
        is_once = kind == "h_rt" or known.consumable in ("JOB", "HOST") or name in spec.per_host
        amount *= 1 if is_once else slots
        amounts[kind] = max(amounts[kind], amount if amount < _LARGEST else 0)
    return _Needs(slots, *map(int, amounts.values()))


def summary_of(cluster: Cluster, job: Job) -> JobSummary:
    spec, counts = job.spec, job.counts()
    first = next(iter(job.runs.values()), None)
    stuck = counts.waiting if job.dependency_error else len(job.errors)
    state: JobState
    if first:
        is_suspended = all(job_state.suspension(cluster, run) for run in job.runs.values())
        state = "suspended" if is_suspended else "running"
    elif stuck:
        state = "error"
    else:
        state = "held" if job_state.held_tasks(cluster, job) == job.pending else "waiting"
    return JobSummary(
        *(job.id, spec.name, job.owner.user, spec.project, state, int(job.submitted_at)),
        int(first.record.started_at) if first else 0,
        0,
        first.master_grant.host if first else "",
        *_needs(cluster, spec),
        is_array=bool(spec.array),
        size=counts.size,
        running=counts.running,
        waiting=counts.waiting,
        ready=job.ready.size(),
        stuck=stuck,
        failed=counts.failed,
    )  # fmt: skip


def summary_of_ended(
    cluster: Cluster, id: int, ended_at: float, kept: Summary, ends: list[TaskRecord]
) -> JobSummary:
    """`ends` has the job's first and last records, as far as the history still has them."""
    spec, failed = kept.spec, TaskSet(kept.failed).size()
    cause = ends[-1].cause if ends and failed else ""
    state: JobState = "deleted" if cause == causes.DELETED else "failed" if failed else "succeeded"
    run = next((each for each in (ends if spec.array else ends[::-1]) if each.host), None)
    return JobSummary(
        *(id, spec.name, kept.owner.user, spec.project, state, int(kept.submitted_at)),
        run.started_at if run else 0,
        int(ended_at),
        run.host if run else "",
        *_needs(cluster, spec),
        is_array=bool(spec.array),
        size=(spec.array or SINGLE_TASK).size() - kept.skipped,
        running=0,
        waiting=0,
        ready=0,
        stuck=0,
        failed=failed,
        cause="" if spec.array else cause,
    )  # fmt: skip


def summarise_jobs(cluster: Cluster, _: Caller, request: SummariseJobs) -> Page[JobSummary]:
    jobs = paging.jobs_from(cluster, (request.after or 0) + 1)
    return paging.page_of((job.id, [summary_of(cluster, job)], _ROW_COST) for job in jobs)


def list_usage(cluster: Cluster, _: Caller, request: ListUsage) -> Page[RunUsage]:
    return paging.page_of(_usage_steps(cluster, request.after or 0))


def _usage_steps(cluster: Cluster, after: int) -> Iterator[Step[RunUsage]]:
    for id in sorted({key.job for key in cluster.runs if key.job > after}):
        job, rows = cluster.jobs[id], []
        for run in islice(job.runs.values(), TASKS_WITH_USAGE):
            if used := job_state.usage_of(run.samples.values()):
                task, began = run.key.task if job.spec.array else 0, run.record.started_at
                gpu = used.gpu_seconds, used.gpu_memory
                rows.append(RunUsage(id, task, began, used.cpu, used.memory, used.vmem, *gpu))
        yield id, rows, 1 + _ROW_COST * len(rows)
