"""Requests of a client that keeps a copy of the list of jobs."""

from gridlite.errors import NotFound
from gridlite.gdi.message import Nothing, Page
from gridlite.gdi.messages.jobs import OfJob
from gridlite.gdi.messages.overview import (
    ChangeCursor,
    Identity,
    JobChanges,
    JobInBrief,
    JobSummary,
    ListEndedJobs,
    ListJobChanges,
)
from gridlite_master.core.state.acl import role_of
from gridlite_master.handlers.call import Call
from gridlite_master.views.job_summaries import summary_of, summary_of_ended

CHANGES_AT_ONCE = 600


async def summarise_job(call: Call, request: OfJob) -> JobInBrief:
    if job := call.cluster.jobs.get(request.job):
        summary, spec = summary_of(call.cluster, job), job.spec
    else:
        await call.master.engine.durable()
        if not (ended := await call.master.engine.read(lambda spool: spool.ended_job(request.job))):
            raise NotFound(f"there is no job {request.job}")
        summary, spec = summary_of_ended(call.cluster, *ended), ended.summary.spec
    return JobInBrief(
        summary=summary, array=spec.array, resources=spec.hard_resources, retry_of=spec.retry_of
    )


def list_job_changes(call: Call, request: ListJobChanges) -> JobChanges:
    cluster, log, after = call.cluster, call.master.job_changes, request.after
    end = log.end()
    entries = after and log.since(after, CHANGES_AT_ONCE)
    ids = dict.fromkeys(entries or ())
    if after and entries is not None:
        after = ChangeCursor(end.log, after.position + len(entries))
    else:
        after = end
    return JobChanges(
        is_continuous=entries is not None,
        jobs=[summary_of(cluster, cluster.jobs[id]) for id in ids if id in cluster.jobs],
        gone=[id for id in ids if id not in cluster.jobs],
        after=after,
        has_more=after != end,
        history=call.master.engine.spool.newest,
    )


async def list_ended_jobs(call: Call, request: ListEndedJobs) -> Page[JobSummary]:
    engine = call.master.engine
    if request.after is None:
        await engine.durable()
    jobs, after = await engine.read(
        lambda spool: spool.ended_jobs(request.newer_than, request.after)
    )
    return Page(items=[summary_of_ended(call.cluster, *job) for job in jobs], next=after)


def who_am_i(call: Call, _: Nothing) -> Identity:
    caller = call.caller
    return Identity(user=caller.user, host=caller.host, role=role_of(call.cluster.config, caller))
