"""Why queue instances and hosts take no jobs, for `gridlite status`, `doctor` and the metrics."""

from collections.abc import Iterator
from itertools import chain, islice

from gridlite.gdi.messages.admin import Condition, QueueTotals
from gridlite_master.core.config.missing_gpus import missing_gpus
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import QueueInstance

MAX_REASON = 500
MAX_CONDITIONS = 5000


def queue_totals(cluster: Cluster) -> list[QueueTotals]:
    totals = {
        name: QueueTotals(name=name, hosts=0, open_hosts=0, slots=0, open_slots=0, used=0)
        for name in sorted(cluster.config.queues)
    }
    for instance in cluster.queue_index.instances.values():
        total, slots = totals[instance.queue], instance.settings.slots
        total.hosts += 1
        total.slots += slots
        total.used += int(cluster.used(instance.slots_key))
        if not instance.state_letters:
            total.open_hosts += 1
            total.open_slots += slots
    return list(totals.values())


def worst_conditions(cluster: Cluster) -> tuple[list[Condition], int]:
    """Up to a limit, with those of hosts and errors first. Also tells how many are left out."""
    instances = [each for each in cluster.queue_index.instances.values() if each.state_letters]
    instances.sort(key=lambda each: not each.state.error)
    found = list(islice(chain(_of_hosts(cluster), _of_queues(cluster, instances)), MAX_CONDITIONS))
    if len(found) < MAX_CONDITIONS:
        return found, 0
    of_hosts = sum(1 for _ in _of_hosts(cluster))
    return found, of_hosts + sum(len(_own_letters(each)) for each in instances) - len(found)


def _of_hosts(cluster: Cluster) -> Iterator[Condition]:
    for name in sorted(cluster.members.keys() | cluster.config.exec_hosts.keys()):
        host = cluster.hosts.get(name)
        if (record := cluster.pool_hosts.get(name)) and (
            record.phase != "joined" or not (host and host.address)
        ):
            state = "stopping" if record.phase == "stopping" else "starting"
            yield Condition(state=state, host=name, reason=record.note[:MAX_REASON])
        elif name not in cluster.members:
            yield Condition(state="not_joined", host=name)
        elif not (host and host.is_up):
            since = cluster.now - cluster.uptime + host.down_since if host and host.address else 0
            yield Condition(state="down", host=name, since=round(since))
        elif host.report and (trouble := host.report.unavailable_reason):
            yield Condition(state="unavailable", host=name, reason=trouble[:MAX_REASON])
        if host and host.is_up and host.report and (own := cluster.config.exec_hosts.get(name)):
            missing = ", ".join(map(" ".join, missing_gpus(own, host.report.working_gpus)))
            if missing:
                yield Condition(state="gpus_missing", host=name, reason=missing[:MAX_REASON])
        yield from _exclusions_on(cluster, name)


def _exclusions_on(cluster: Cluster, host: str) -> Iterator[Condition]:
    for user, each in cluster.host_failures.exclusions.get(host, {}).items():
        yield Condition(
            state="closed" if each.is_confirmed else "paused",
            host=host,
            user=user,
            since=each.since,
            reason=each.reason,
        )


def _of_queues(cluster: Cluster, instances: list[QueueInstance]) -> Iterator[Condition]:
    for instance in instances:
        for letter in _own_letters(instance):
            state, reason, by, since = _explain(instance, letter)
            if letter == "D" and (id := cluster.timeline.closed_hosts.get(instance.host.name)):
                each = cluster.maintenance[id]
                state, by, since = "maintenance", each.owner, each.start
                reason = each.reason
            yield Condition(
                state=state,
                host=instance.host.name,
                queue=instance.queue,
                reason=reason[:MAX_REASON],
                user=by,
                since=since,
            )


def _own_letters(instance: QueueInstance) -> str:
    """Without those that only follow from the host's being down."""
    letters = instance.state_letters
    return letters if instance.host.is_up else letters.replace("a", "").replace("u", "")


def _explain(instance: QueueInstance, letter: str) -> tuple[str, str, str, float]:
    state, settings = instance.state, instance.settings
    if letter == "d":
        return "drained" if state.drained else "disabled", "", state.disabled_by, state.disabled_at
    if letter == "s":
        return "suspended", "", state.suspended_by, state.suspended_at
    if letter == "E":
        return "error", state.error.replace("\n", ": ", 1), "", state.error_at
    name, reason = {
        "a": ("load_alarm", ", ".join(instance.load_alarms)),
        "A": ("suspend_alarm", ", ".join(instance.suspend_alarms)),
        "C": ("calendar_suspended", f"by the calendar {settings.calendar}"),
        "D": ("calendar_disabled", f"by the calendar {settings.calendar}"),
        "S": ("subordinated", "a queue that it is subordinate to is busy"),
        "c": ("ambiguous", f"its host groups disagree on {', '.join(settings.ambiguous)}"),
        "o": ("orphaned", "the host has left the queue, and still runs jobs of it"),
        "u": ("unknown", "a job that the master has given up may still hold its devices"),
    }.get(letter, (letter, ""))
    return name, reason, "", 0
