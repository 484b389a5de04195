"""Starts runs, and keeps the ledger of what they hold."""

import heapq

from gridlite.model.runs import RunKey
from gridlite_master.scheduler.needs import needs_on
from gridlite_master.scheduler.offers import matcher_for
from gridlite_master.scheduler.placement import Placement, place
from gridlite_master.state.cluster import Cluster
from gridlite_master.state.jobs import Counter, Demand, Job, Run, RunRecord, Share
from gridlite_master.transitions.mail import mail_about
from gridlite_master.transitions.orders import send_orders
from gridlite_master.transitions.queues import refresh_host
from gridlite_master.transitions.readiness import first_in_line, refresh_job, task_limit

# Each match is short, so this many keep a pass from holding up the loop.
MATCHES_PER_CYCLE = 64


def schedule(cluster: Cluster, matches: int = MATCHES_PER_CYCLE) -> None:
    """Starts what fits, best first. Leaves `wants_scheduling` set if there may be more."""
    cluster.wants_scheduling = False
    if not cluster.layout.open:
        return
    heads = [
        (first_in_line(cluster, line).place_in_line, line)
        for line in cluster.lines.values()
        if line.blocked_at != cluster.openings
    ]
    heapq.heapify(heads)
    while heads and cluster.layout.open:
        if not matches:
            cluster.wants_scheduling = True
            return
        _, line = heapq.heappop(heads)
        if (placement := place(cluster, line.demand)) is None:
            line.blocked_at = cluster.openings
            continue
        matches -= 1
        job = first_in_line(cluster, line)
        _launch(cluster, _book(cluster, job, job.ready[0], line.demand, placement))
        if line.size:
            heapq.heappush(heads, (first_in_line(cluster, line).place_in_line, line))


def start_at_once(cluster: Cluster, job: Job) -> bool:
    """For `-now y`: starts all of a job's tasks, or none."""
    if job.ready != job.pending or 0 < task_limit(cluster, job) < job.pending.size():
        return False
    demand = Demand.of(job.owner, job.spec)
    runs: list[Run] = []
    for position in job.pending.positions():
        if (placement := place(cluster, demand)) is None:
            for run in runs:
                release(cluster, run)
            return False
        runs.append(_book(cluster, job, position, demand, placement))
    for run in runs:
        _launch(cluster, run)
    return True


def attach(cluster: Cluster, run: Run) -> None:
    cluster.runs[run.key] = run.job.runs[run.key.task] = run
    for host in run.record.shares:
        cluster.host(host).runs[run.key] = run


def charge(cluster: Cluster, run: Run) -> None:
    record, layout = run.record, cluster.layout
    amounts = matcher_for(layout, record.demand, record.pe).amounts
    charges: dict[Counter, float] = {}
    for grant in record.grants:
        for need in needs_on(layout, record.demand, record.pe, amounts, layout.granted(grant)):
            if grant is run.lead or not need.per_job:
                amount = need.amount * (1 if need.per_job else grant.slots)
                charges[need.counter] = charges.get(need.counter, 0) + amount
    run.charges = charges
    for counter, amount in charges.items():
        cluster.ledger[counter] = cluster.used(counter) + amount


def release(cluster: Cluster, run: Run) -> None:
    for counter, amount in run.charges.items():
        # What rounding leaves of a sum of fractions is nothing.
        if (left := cluster.used(counter) - amount) > amount * 1e-9:
            cluster.ledger[counter] = left
        else:
            cluster.ledger.pop(counter, None)
    _refresh_hosts(cluster, run)
    cluster.note_opening()


def _book(cluster: Cluster, job: Job, position: int, demand: Demand, placement: Placement) -> Run:
    task = job.tasks.id_at(position)
    record = RunRecord(
        key=RunKey(job.id, task, job.attempts.get(task, 0) + 1),
        demand=demand,
        pe=placement.pe,
        grants=placement.grants,
        started_at=cluster.now,
        shares={
            grant.host: Share(incarnation=cluster.hosts[grant.host].incarnation)
            for grant in placement.grants
        },
    )
    run = Run(job, record)
    charge(cluster, run)
    _refresh_hosts(cluster, run)
    return run


def _launch(cluster: Cluster, run: Run) -> None:
    job, task = run.job, run.key.task
    job.pending -= job.only(task)
    if task in job.attempts:
        job.attempts = {id: count for id, count in job.attempts.items() if id != task}
    attach(cluster, run)
    refresh_job(cluster, job)
    cluster.save("progress", job.id)
    cluster.save("run", run.key)
    if job.spec.transport:
        cluster.effects.news.add(job.id)
    send_orders(cluster, run, list(run.record.shares))
    mail_about(cluster, run, "b", "Started")


def _refresh_hosts(cluster: Cluster, run: Run) -> None:
    for host in run.record.shares:
        refresh_host(cluster, cluster.hosts[host])
