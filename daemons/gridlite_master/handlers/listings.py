"""Requests that only look. None of them but qacct's waits for the disk."""

from gridlite.gdi import queries
from gridlite_master.handlers.call import Call
from gridlite_master.views import hosts, job_details, jobs, obstacles, queues, quotas, tasks
from gridlite_master.views.paging import Page


def list_jobs(call: Call, request: queries.ListJobs) -> Page:
    return jobs.list_jobs(call.cluster, call.caller, request)


def describe_jobs(call: Call, request: queries.DescribeJobs) -> Page:
    return job_details.describe_jobs(call.cluster, call.caller, request)


def list_tasks(call: Call, request: queries.ListTasks) -> Page:
    return tasks.list_tasks(call.cluster, call.caller, request)


def list_obstacles(call: Call, request: queries.ListObstacles) -> Page:
    return obstacles.list_obstacles(call.cluster, request)


def list_queues(call: Call, request: queries.ListQueues) -> Page:
    return queues.list_queues(call.cluster, request)


def list_hosts(call: Call, request: queries.ListHosts) -> Page:
    return hosts.list_hosts(call.cluster, request)


def list_quotas(call: Call, request: queries.ListQuotas) -> Page:
    return quotas.list_quotas(call.cluster, call.caller, request)


async def list_accounting(call: Call, request: queries.ListAccounting) -> Page:
    """Each item is a line of the accounting file, with our own words on why the job failed."""
    engine = call.master.engine
    owner = call.caller.user if request.owner == "$user" else request.owner
    if request.after is None:
        await engine.durable()
    items, after = await engine.read(
        lambda spool: spool.accounting(request.after or 0, request.job, request.name, owner)
    )
    return {"items": items, "next": after}
