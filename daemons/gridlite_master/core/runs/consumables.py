"""Debits the slots and other consumable resources that a run holds, and releases them."""

from gridlite_master.core.jobs import backfill_reservations
from gridlite_master.core.jobs.fair_share import count_slots
from gridlite_master.core.runs.queue_state import refresh_use
from gridlite_master.core.scheduler.matching.candidates import matcher_for
from gridlite_master.core.state.changes import TAKEN
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.jobs import Run


def debit(cluster: Cluster, run: Run) -> None:
    record, debited = run.record, cluster.debited
    matcher = matcher_for(cluster.queue_index, record.category_key, record.pe)
    run.debits = matcher.debits(record.grants)
    run.ends_at = record.started_at + matcher.seconds_in(
        cluster.queue_index.granted(run.master_grant)
    )
    if record.time_limits:
        notify = cluster.queue_index.granted(run.master_grant).settings.notify
        seconds = min(limit + notify * (name == "s_rt") for name, limit in record.time_limits)
        run.ends_at = record.started_at + seconds
    if booking := cluster.timeline.bookings.get(record.category_key.reservation):
        run.ends_at = min(run.ends_at, booking.end)
    if record.devices:
        # By the ids that it has, in case the complex has been changed since they were granted.
        run.debits = dict(run.debits) | {
            (place, name) if place == "global" else ("host", place, name): len(ids)
            for place, granted in record.devices.items()
            for name, ids in granted.items()
        }
    for resource_key, amount in run.debits.items():
        debited[resource_key] = debited.get(resource_key, 0) + amount
    if cluster.timeline.tracks:
        cluster.timeline.count_run(run, 1)
    count_slots(cluster, record.category_key, run.slots)
    for host in record.hosts:
        cluster.changes.note_host(host, TAKEN)


def release(cluster: Cluster, run: Run) -> None:
    debited = cluster.debited
    for resource_key, amount in run.debits.items():
        # What rounding leaves of a sum of fractions is nothing.
        if (left := debited.get(resource_key, 0) - amount) > amount * 1e-9:
            debited[resource_key] = left
        else:
            debited.pop(resource_key, None)
    if cluster.timeline.tracks:
        cluster.timeline.count_run(run, -1)
    count_slots(cluster, run.record.category_key, -run.slots)
    backfill_reservations.on_ended(cluster, run)
    for host in run.record.hosts:
        refresh_use(cluster, cluster.hosts[host])
        if host in cluster.pool_hosts:
            cluster.scaling.used_at[host] = cluster.uptime
            cluster.scaling.have_worked.add(host)
    cluster.changes.note_freed(run.record.hosts, run.debits)
    cluster.changes.room_count += 1
    cluster.wants_scheduling = True
