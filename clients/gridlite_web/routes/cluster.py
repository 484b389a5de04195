"""The cluster as a whole, its hosts and its queues."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query

from gridlite.errors import NotFound
from gridlite.gdi.messages.actions import QmodVerb
from gridlite.gdi.messages.overview import LIST_JOBS_ON_HOST, OfExecHost
from gridlite.gdi.messages.queues import LIST_QUEUES, ListQueues, QueueFilter
from gridlite_api.documents import queue_document
from gridlite_web import shapes
from gridlite_web.auth import Caller, Reply, Who
from gridlite_web.live.cluster import KEPT_SECONDS, RECENT_SECONDS
from gridlite_web.operations import actions, cluster
from gridlite_web.operations.summaries import job_document
from gridlite_web.routes.parameters import MAX_PAGE, Cursor, Limit, reply

routes = APIRouter(tags=["cluster"])

Name = Annotated[str, Path(max_length=600)]


@routes.get("/cluster", response_model=shapes.Cluster)
async def show_cluster(who: Who) -> Reply[shapes.Cluster]:
    """Its totals, and each host's state. In a large cluster they may be a few seconds old."""
    return Reply(await who.service.cluster.current_as_json())


@routes.get("/cluster/trend", response_model=shapes.Trend)
async def show_trend(
    who: Who, seconds: Annotated[int, Query(ge=1, le=KEPT_SECONDS)] = RECENT_SECONDS
) -> Reply[shapes.Trend]:
    """The totals over time, as far back as this server has been running."""
    return reply(who.service.cluster.trend(seconds))


@routes.get("/hosts", response_model=shapes.Hosts)
async def list_hosts(who: Who, cursor: Cursor = None, limit: Limit = 100) -> Reply[shapes.Hosts]:
    return await who.run(cluster.hosts, cursor, limit)


@routes.get("/hosts/{name}", response_model=shapes.HostInFull)
async def show_host(who: Who, name: Name) -> Reply[shapes.HostInFull]:
    service, host = who.service, await _host_named(who, name)
    request = ListQueues(queues=QueueFilter(patterns=(f"*@{host['name']}",)))
    queues = await service.master.all(LIST_QUEUES, request) if host["slots"] else []
    here = await service.master.call(LIST_JOBS_ON_HOST, OfExecHost(host=host["name"]))
    jobs = (await service.jobs.current()).jobs
    document: shapes.HostInFull = {
        "host": host,
        "queues": list(map(queue_document, queues)),
        "jobs": [
            {"job": job_document(jobs[id]), "slots": slots}
            for id, slots in here[:MAX_PAGE]
            if id in jobs
        ],
    }
    return reply(document)


async def _host_named(who: Caller, name: str) -> shapes.HostState:
    for host in (await who.service.cluster.current())["hosts"]:
        if host["name"].lower() == name.lower():
            return host
    raise NotFound(f'there is no execution host "{name}"')


@routes.post("/hosts/{name}/{action}", response_model=shapes.Results)
async def act_on_host(
    who: Who, name: Name, action: Literal["drain", "undrain"]
) -> Reply[shapes.Results]:
    """A drained host takes no new jobs. Undoing that enables only the queues that it disabled."""
    queues = f"*@{(await _host_named(who, name))['name']}"
    return await _qmod(who, "disable" if action == "drain" else "enable", queues, drain=True)


@routes.get("/queues", response_model=shapes.Queues)
async def list_queues(
    who: Who,
    name: Annotated[str | None, Query(max_length=600, description="As for qstat -q")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Reply[shapes.Queues]:
    """Each queue on each of its hosts."""
    return await who.run(cluster.queues, name, cursor, limit)


@routes.post("/queues/{name}/{action}", response_model=shapes.Results)
async def act_on_queue(
    who: Who, name: Name, action: Literal["disable", "enable", "clear"]
) -> Reply[shapes.Results]:
    """`name` is QUEUE, QUEUE@HOST or a pattern, as for qmod."""
    return await _qmod(who, action, name, drain=False)


async def _qmod(who: Caller, verb: QmodVerb, queues: str, drain: bool) -> Reply[shapes.Results]:
    answer = await who.run(actions.act_on_queues, verb, queues, drain)
    who.service.cluster.expire()
    return answer


@routes.get("/reservations", response_model=shapes.Reservations)
async def list_reservations(
    who: Who, past: bool = False, cursor: Cursor = None, limit: Limit = 100
) -> Reply[shapes.Reservations]:
    return await who.run(cluster.reservations, past, cursor, limit)


@routes.get("/maintenance", response_model=shapes.Maintenances)
async def list_maintenance(
    who: Who, cursor: Cursor = None, limit: Limit = 100
) -> Reply[shapes.Maintenances]:
    return await who.run(cluster.maintenance, cursor, limit)
