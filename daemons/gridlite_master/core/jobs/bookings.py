"""Keeps the timeline in step with advance reservations and maintenance, and wakes the scheduler."""

import math
from collections.abc import Collection, Iterable

from gridlite_master.core.scheduler.matching.candidates import matcher_for
from gridlite_master.core.state.advance_reservations import AdvanceReservation
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.jobs import Job, ResourceKey
from gridlite_master.core.state.timeline import Booking, Closure, host_closure


def lay_out(cluster: Cluster) -> None:
    """For a new configuration, before runs are debited under it."""
    config, timeline, agenda = cluster.config, cluster.timeline, cluster.agenda
    timeline.reset(config.scheduler.duration_offset)
    read_calendars(cluster)
    every = cluster.advance_reservations.values()
    booked = [each for each in every if each.phase in ("waiting", "running")]
    for run in cluster.runs.values() if booked else ():
        run.debits = {}  # or the timeline would count it twice
    timeline.change(added=[_booking_of(cluster, each) for each in booked])
    agenda.ending = {each.id for each in every if each.phase == "ending"}
    agenda.watched = {each.id for each in booked if _cares_for_errors(each)}
    _index_closures(cluster)


def read_calendars(cluster: Cluster) -> None:
    """As in Grid Engine, the scheduler looks ahead in them only if it makes reservations."""
    config, timeline = cluster.config, cluster.timeline
    used = sorted({each.settings.calendar for each in cluster.queue_index.with_calendars})
    timeline.calendars = {n: config.calendars[n] for n in used if config.scheduler.max_reservation}
    cluster.agenda.next_event = -math.inf


def put(cluster: Cluster, reservation: AdvanceReservation) -> None:
    """For one that is new, or has entered another phase."""
    id, timeline, agenda = reservation.id, cluster.timeline, cluster.agenda
    cluster.advance_reservations[id] = reservation
    old = [timeline.bookings[id]] if id in timeline.bookings else []
    new = [_booking_of(cluster, reservation)] if reservation.phase in ("waiting", "running") else []
    timeline.change(new, old)
    if new and _cares_for_errors(reservation):
        agenda.watched.add(id)
    else:
        agenda.watched.discard(id)
        agenda.in_error.pop(id, None)
    (agenda.ending.add if reservation.phase == "ending" else agenda.ending.discard)(id)
    for booking in (new or old)[:1]:
        note_changed(cluster, booking.hosts, booking.debits, moves_plans=not (old and new))


def maintenance_changed(cluster: Cluster, hosts: Collection[str]) -> None:
    had_closures = cluster.timeline.has_closures
    _index_closures(cluster)
    if cluster.timeline.has_closures != had_closures:
        cluster.queue_index.caches.clear()  # the index of waiting jobs sorts hosts by time left
    note_changed(cluster, hosts)


def note_changed(
    cluster: Cluster,
    hosts: Collection[str],
    resource_keys: Iterable[ResourceKey] = (),
    moves_plans: bool = True,
) -> None:
    cluster.changes.note_freed(hosts, resource_keys)
    cluster.changes.room_count += 1
    cluster.capacity_epoch += 1
    cluster.agenda.next_event = -math.inf
    cluster.wants_scheduling = True
    affected, licences = set(hosts), {key for key in resource_keys if key[0] == "global"}
    for each in cluster.reservations.values() if moves_plans else ():
        plan = each.plan
        each.is_void |= not (affected.isdisjoint(plan.hosts) and licences.isdisjoint(plan.debits))


def add_job(cluster: Cluster, job: Job) -> None:
    if id := job.spec.reservation:
        cluster.agenda.jobs.setdefault(id, {})[job.id] = None


def remove_job(cluster: Cluster, job: Job) -> None:
    if id := job.spec.reservation:
        del cluster.agenda.jobs[id][job.id]
        if not cluster.agenda.jobs[id]:
            del cluster.agenda.jobs[id]


def takes_jobs(cluster: Cluster, id: int) -> bool:
    reservation = cluster.advance_reservations.get(id)
    if reservation is None or reservation.phase != "running":
        return False
    return not (reservation.hard_errors and id in cluster.agenda.in_error)


def errors_of(cluster: Cluster, reservation: AdvanceReservation) -> list[tuple[str, str]]:
    """Its queue instances that are out of order, each with the letter of its state."""
    names = (f"{grant.queue}@{grant.host}" for grant in reservation.grants)
    instances = filter(None, map(cluster.queue_index.instances.get, names))
    is_running = reservation.phase == "running"
    return [
        (instance.name, letter)
        for instance in instances
        for letter in instance.state_letters
        # A calendar or maintenance may well be over by the time that it starts.
        if letter in "duEsc" or (is_running and letter in "CD")
    ]


def _cares_for_errors(reservation: AdvanceReservation) -> bool:
    return reservation.hard_errors or "a" in reservation.mail_events


def _booking_of(cluster: Cluster, reservation: AdvanceReservation) -> Booking:
    queue_index = cluster.queue_index
    grants = [g for g in reservation.grants if f"{g.queue}@{g.host}" in queue_index.instances]
    matcher = matcher_for(queue_index, reservation.request, reservation.pe)
    debits = matcher.debits(grants) if grants else {}
    return Booking(
        id=reservation.id,
        start=reservation.start,
        end=reservation.end,
        clear_by=reservation.start - cluster.timeline.margin,
        debits={key: amount for key, amount in debits.items() if key[0] not in ("quota", "user")},
        slots={f"{grant.queue}@{grant.host}": grant.slots for grant in grants},
        hosts=tuple(dict.fromkeys(grant.host for grant in grants)),
        is_active=reservation.phase == "running",
    )


def _index_closures(cluster: Cluster) -> None:
    timeline = cluster.timeline
    timeline.closures, timeline.closed_hosts = {}, {}
    for each in sorted(cluster.maintenance.values(), key=lambda each: (each.start, each.id)):
        closure = Closure(each.start, each.end, each.id)
        for host in each.hosts:
            timeline.closures.setdefault(host, []).append(closure)
            if each.has_begun:
                timeline.closed_hosts.setdefault(host, each.id)
    for name, record in cluster.pool_hosts.items():
        if record.ends_at:
            last = host_closure(record.joined_at, record.ends_at, timeline.margin)
            timeline.closures[name] = sorted([*timeline.closures.get(name, ()), last])
