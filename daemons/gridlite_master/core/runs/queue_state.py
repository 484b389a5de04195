"""Keeps each queue instance's state, and its runs' suspension, in step with their causes."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime

from gridlite.model.checkpoints import ON_SUSPENSION
from gridlite.model.complexes import Value
from gridlite.model.runs import DesiredState, RunKey
from gridlite_master.core.jobs import backfill_reservations
from gridlite_master.core.runs import checkpoints
from gridlite_master.core.runs.slotwise import runs_to_suspend
from gridlite_master.core.scheduler.matching.consumption import levels_of
from gridlite_master.core.scheduler.policy.host_load import adjustment, formula_load
from gridlite_master.core.state.changes import QUEUE_STATE
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import Host, QueueInstance
from gridlite_master.core.state.jobs import Run

# Above any load, and still exact when slots are taken from it.
_AFTER_FIXED_HOSTS = 2.0**52


def refresh_host(cluster: Cluster, host: Host) -> None:
    """Call after a change to the host's load, or to the state of a queue on it."""
    instances = cluster.queue_index.on_host.get(host.name, [])
    suspensions_changed = False
    for instance in instances:
        settings, was_suspended = instance.settings, instance.is_suspended
        instance.load_alarms = _alarms(
            cluster, instance, settings.load_thresholds, is_adjusted=True
        )
        if host.report and host.report.unavailable_reason:
            instance.load_alarms += (host.report.unavailable_reason,)
        instance.suspend_alarms = _alarms(cluster, instance, settings.suspend_thresholds)
        state_letters = _state_letters(cluster, instance, instances)
        if state_letters != instance.state_letters:
            _change_state(cluster, instance, state_letters)
        suspensions_changed |= was_suspended != instance.is_suspended
    _rank(cluster, host)
    if suspensions_changed:
        for run in host.runs.values():
            _send(cluster, run)
        subordinate_by_slots(cluster, [host.name])


def _change_state(cluster: Cluster, instance: QueueInstance, state_letters: str) -> None:
    was_usable, instance.state_letters = instance.is_usable, state_letters
    cluster.changes.note_host(instance.host.name, QUEUE_STATE)
    cluster.changes.room_count += 1
    cluster.wants_scheduling |= bool(cluster.categories)
    if instance.is_usable:
        cluster.capacity_epoch += not was_usable
    else:
        backfill_reservations.on_queue_closed(cluster, instance)


def refresh_use(cluster: Cluster, host: Host) -> None:
    """Call after a run has started or ended there."""
    (refresh_host if host.name in cluster.queue_index.reactive_hosts else _rank)(cluster, host)


def _rank(cluster: Cluster, host: Host) -> None:
    queue_index, debited = cluster.queue_index, cluster.debited
    if host.name not in queue_index.on_host:
        return
    busy = debited.get(("host", host.name, "slots"), 0) / float(host.load.get("num_proc") or 1)
    load = round(float(host.load.get("np_load_avg", 0)), 1)
    if queue_index.config.scheduler.load_weights is None:
        first, second = busy, load
    else:
        first, second = formula_load(cluster, host), busy
    # Hosts that cost money come last. They are filled one by one, so that the others fall idle.
    if record := cluster.pool_hosts.get(host.name):
        first, second = (
            _AFTER_FIXED_HOSTS - debited.get(("host", host.name, "slots"), 0),
            record.number,
        )
    for instance in queue_index.on_host[host.name]:
        settings = instance.settings
        if instance.state_letters or debited.get(instance.slots_key, 0) >= settings.slots:
            queue_index.rerank(instance, None)
        elif queue_index.config.scheduler.sort_by_seq_no:
            queue_index.rerank(instance, (settings.seq_no, first, second, instance.name))
        else:
            queue_index.rerank(instance, (first, second, settings.seq_no, instance.name))


def stop_orphan(cluster: Cluster, host: Host, key: RunKey) -> None:
    cluster.tell(host, "control", DesiredState(key=key, stop=True))
    host.orphaned_runs.add(key)
    refresh_host(cluster, host)


def read_calendar(cluster: Cluster, instance: QueueInstance) -> bool:
    """Tells whether the instance's calendar has just changed its state."""
    calendar = cluster.config.calendars[instance.settings.calendar]
    before = instance.calendar_state
    instance.calendar_state = calendar.state_at(datetime.fromtimestamp(cluster.now))
    return instance.calendar_state != before


def in_suspended_queue(cluster: Cluster, run: Run) -> bool:
    return any(cluster.queue_index.granted(grant).is_suspended for grant in run.record.grants)


def send_desired_state(cluster: Cluster, run: Run) -> None:
    """Tells each of the run's hosts the state it should be in, if it has not been told."""
    _send(cluster, run)
    subordinate_by_slots(cluster, run.record.hosts)


def subordinate_by_slots(cluster: Cluster, hosts: Iterable[str], new: Run | None = None) -> None:
    """Call after a run on them has started, ended, stopped, or been suspended or resumed."""
    for name in sorted(cluster.queue_index.slotwise_hosts.intersection(hosts)):
        host = cluster.hosts[name]
        at_work = (run for run in host.runs.values() if _is_at_work(cluster, run, name))
        suspended = runs_to_suspend(cluster, host, at_work)
        for run in host.runs.values():
            if (run in suspended) != (name in run.subordinated_on):
                run.subordinated_on = run.subordinated_on ^ {name}
                run.is_idle_from_start |= run is new
                _send(cluster, run)


def _is_at_work(cluster: Cluster, run: Run, host: str) -> bool:
    """What suspends it on other hosts is left out, so that each host can be settled by itself."""
    record, granted = run.record, cluster.queue_index.granted
    if run.is_stopping or record.vacating or record.suspended or record.throttled:
        return False
    return not any(granted(each).is_suspended for each in record.grants if each.host == host)


def _send(cluster: Cluster, run: Run) -> None:
    record, master_host = run.record, run.master_grant.host
    suspend = record.suspended or record.throttled or in_suspended_queue(cluster, run)
    suspend |= bool(run.subordinated_on)
    run.is_idle_from_start &= suspend
    # To queue it again at its start would only have it start again, for ever.
    if (
        suspend
        and not run.is_idle_from_start
        and checkpoints.has_occasion(cluster, run, ON_SUSPENSION)
    ):
        checkpoints.migrate(cluster, run, "it was suspended, and its checkpointing has `when x`")
    # A job must run in order to save itself.
    suspend &= not (run.is_stopping or record.vacating)
    is_requeued = record.vacating or (record.rescheduled and record.category_key.checkpoint)
    can_vacate = not record.deleted and cluster.hosts[master_host].is_upgraded
    # The other hosts keep their tasks until the stop script has run, unless it cannot.
    master_is_done = record.hosts[master_host].ended or not cluster.hosts[master_host].is_up
    for host, part in record.hosts.items():
        stop = run.is_stopping and (host == master_host or master_is_done)
        vacate = bool(is_requeued) and can_vacate and host == master_host
        desired = DesiredState(
            key=run.key,
            stop=stop,
            suspend=suspend,
            vacate=vacate,
            time_limits=record.time_limits if host == master_host else (),
            credential=cluster.credential_for(str(run.key)) if run.is_entered else b"",
        )
        if not part.ended and desired != run.last_sent.get(host, DesiredState(key=run.key)):
            run.last_sent[host] = desired
            cluster.tell(cluster.hosts[host], "control", desired)


def _state_letters(
    cluster: Cluster, instance: QueueInstance, neighbours: list[QueueInstance]
) -> str:
    state, host = instance.state, instance.host
    # Nobody knows which devices an orphaned run has, so none is granted until it has ended.
    unknown = not host.is_up or (
        host.orphaned_runs and cluster.config.exec_hosts[host.name].device_ids
    )
    conditions = (
        ("a", instance.load_alarms or (unknown and instance.settings.load_thresholds)),
        ("A", instance.suspend_alarms),
        ("C", instance.calendar_state == "suspended"),
        ("D", instance.calendar_state == "off" or host.name in cluster.timeline.closed_hosts),
        ("d", state.disabled),
        ("u", unknown),
        ("E", state.error),
        ("S", any(_subordinates(cluster, other, instance) for other in neighbours)),
        ("s", state.suspended),
        ("c", instance.settings.ambiguous),
        ("o", instance.is_orphaned),
    )
    return "".join([letter for letter, holds in conditions if holds])


def _subordinates(cluster: Cluster, superior: QueueInstance, instance: QueueInstance) -> bool:
    if instance.queue not in superior.settings.subordinates or superior is instance:
        return False
    threshold = superior.settings.subordinates[instance.queue] or superior.settings.slots
    return cluster.used(superior.slots_key) >= max(threshold, 1)


def _alarms(
    cluster: Cluster,
    instance: QueueInstance,
    thresholds: Mapping[str, Value],
    is_adjusted: bool = False,
) -> tuple[str, ...]:
    if not thresholds or not instance.host.is_up:
        return ()
    alarms = []
    for name, threshold in thresholds.items():
        definition = cluster.config.complexes[name]
        value = instance.host.load.get(name, cluster.global_host.load.get(name))
        if value is None:
            value = _left_of(cluster, instance, name)
        added = adjustment(cluster, instance.host, name) if is_adjusted else 0
        if added and isinstance(value, float):
            value += added
        if value is None:
            alarms.append(f'no value for "{name}"')
        elif definition.satisfied(value, threshold):
            shown = definition.show(value), definition.relop, definition.show(threshold)
            alarms.append(f"{name}={' '.join(shown)}" + " with job_load_adjustments" * bool(added))
    return tuple(alarms)


def _left_of(cluster: Cluster, instance: QueueInstance, name: str) -> float | None:
    """A threshold may be on a consumable."""
    left = math.inf
    for level in levels_of(cluster.config, instance):
        if isinstance(capacity := level.values.get(name), float):
            left = min(left, capacity - cluster.used((*level.resource_key, name)))
    return None if left == math.inf else left
