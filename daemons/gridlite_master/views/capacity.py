"""What each host has and has left, and each user's share of it all."""

import math
from collections import Counter
from dataclasses import replace

from gridlite.gdi.message import Nothing, Page
from gridlite.gdi.messages.overview import HostCapacity, JobOnHost, ListCapacity, OfExecHost, Share
from gridlite.model import causes
from gridlite.model.devices import GPU
from gridlite.model.jobs import Caller
from gridlite_master.core.scheduler.policy.tickets import tickets_of
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.views import paging, resources

MAX_SHARES = 2000
_HOST_COST = 15


def list_capacity(cluster: Cluster, _: Caller, request: ListCapacity) -> Page[HostCapacity]:
    names = sorted(name for name in cluster.config.exec_hosts if name > (request.after or ""))
    return paging.page_of((name, [_capacity(cluster, name)], _HOST_COST) for name in names)


def _capacity(cluster: Cluster, name: str) -> HostCapacity:
    host, values = cluster.hosts.get(name), cluster.config.exec_hosts[name].values
    load = resources.current_load(cluster, host) if host else {}

    def used(resource: str) -> int:
        return int(cluster.used(("host", name, resource)))

    def offered(resource: str) -> float:
        return math.inf if isinstance(value := values.get(resource, ""), str) else value

    instances = cluster.queue_index.on_host.get(name, ())
    in_open_queues = sum(
        max(0, each.settings.slots - cluster.used(each.slots_key))
        for each in instances
        if not each.state_letters
    )
    return HostCapacity(
        name=name,
        is_up=bool(host and host.is_up),
        slots=int(min(offered("slots"), sum(each.settings.slots for each in instances))),
        used_slots=used("slots"),
        free_slots=int(max(0, min(offered("slots") - used("slots"), in_open_queues))),
        memory=int(resources.number(load, "mem_total") or 0),
        held_memory=min(max(map(used, causes.REQUESTS[causes.MEMORY])), 1 << 62),
        used_memory=int(resources.number(load, "mem_used") or 0),
        gpus=int(offered(GPU)) if offered(GPU) < math.inf else 0,
        used_gpus=used(GPU),
        load=resources.number(load, "load_avg"),
    )


def list_jobs_on_host(cluster: Cluster, _: Caller, request: OfExecHost) -> list[JobOnHost]:
    slots = Counter[int]()
    for run in host.runs.values() if (host := cluster.hosts.get(request.host)) else ():
        slots[run.key.job] += sum(g.slots for g in run.record.grants if g.host == request.host)
    return [JobOnHost(*each) for each in slots.most_common()]


def list_shares(cluster: Cluster, _: Caller, __: Nothing) -> list[Share]:
    """Of those who have jobs or past usage; the heaviest users, if they are many."""
    present = [replace(each) for each in cluster.fair_shares.values()]
    for each in present:
        each.settle(cluster.uptime, cluster.config.scheduler.half_life)
    present = sorted(present, key=lambda each: -each.usage)[:MAX_SHARES]
    fresh = [replace(each, usage=0, slots=1) for each in present]
    dues = tickets_of(cluster.config, fresh)
    all_due = sum(map(sum, dues.values())) or 1
    return [
        Share(
            each.user,
            each.project,
            each.slots,
            each.usage,
            due=sum(dues[unused]) / all_due,
            tickets=sum(each.tickets or ()) / (cluster.all_tickets or 1),
        )
        for each, unused in zip(present, fresh, strict=True)
    ]
