"""Decides what to do about one pool. It has no I/O, no clock and no memory."""

from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from gridlite.gdi.messages.pools import MAX_AT_ONCE, HostUpdate, PoolHostRow, PoolRow

# After a failed start. It doubles with each further one.
FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 10, 900


class Sighting(NamedTuple):
    """What a provider says of a host."""

    has_ended: bool
    # Why it has not started, or how it ended.
    note: str = ""


# By host. None if the provider cannot tell, or did not answer. A host that is left out is one of
# which nothing is known yet.
Sightings = Mapping[str, Sighting] | None


class Decision(NamedTuple):
    # How many hosts to ask the master for.
    start: int
    updates: list[HostUpdate]
    # Hosts for the provider to stop.
    stop: list[str]


def backoff(failures: int) -> float:
    doubled = FIRST_BACKOFF_SECONDS * 2.0 ** min(failures - 1, 20)
    return min(doubled, LONGEST_BACKOFF_SECONDS) if failures else 0


def decide(pool: PoolRow, sightings: Sightings, busy: Set[str]) -> Decision:
    """`busy` are the hosts that the provider is starting or stopping just now."""
    updates = [
        update
        for host in pool.hosts
        if host.name not in busy and (update := _news_of(pool, host, sightings))
    ]
    ending = {each.host for each in updates if each.verb not in ("note", "started")}
    staying = [each for each in pool.hosts if each.phase != "stopping" and each.name not in ending]
    retired = list(_surplus(pool, staying, busy))
    known = {host.name for host in pool.hosts}
    # Whatever the provider has, and the master does not, could never join.
    strays = [
        name for name, seen in (sightings or {}).items() if not seen.has_ended and name not in known
    ]
    stopping = [host.name for host in pool.hosts if host.phase == "stopping"]
    return Decision(
        start=0 if ending else _how_many_to_start(pool, staying),
        updates=updates + retired,
        stop=[name for name in stopping + strays if name not in busy],
    )


def _news_of(pool: PoolRow, host: PoolHostRow, sightings: Sightings) -> HostUpdate | None:
    settings, name = pool.settings, host.name
    seen = sightings.get(name) if sightings else None
    because = f": {seen.note}" if seen and seen.note else ""
    if host.phase == "asked":
        # An earlier scaler died while it started this one. To start it again might make two.
        if seen and not seen.has_ended:
            return HostUpdate(name, "started", seen.note)
        return HostUpdate(name, "retire", "was being started when the scaler stopped")
    if host.phase == "started":
        if seen and seen.has_ended:
            return HostUpdate(name, "failed", f"ended before it joined{because}")
        if 0 < settings.start_timeout < host.age:
            late = f"did not join within {settings.start_timeout:g} s{because}"
            return HostUpdate(name, "failed", late)
        if seen and seen.note != host.note:
            return HostUpdate(name, "note", seen.note)
    if host.away:
        if seen and seen.has_ended:
            return HostUpdate(name, "lost", f"was taken away{because}")
        # Jobs on a host that is known to be alive may still end well.
        patience = settings.lost_after + (settings.leave_after if seen and host.runs else 0)
        if host.away > patience:
            return HostUpdate(name, "lost", f"was out of touch for {host.away:.0f} s")
    return None


def _surplus(pool: PoolRow, staying: list[PoolHostRow], busy: Set[str]) -> Iterator[HostUpdate]:
    """The newest go first, and those that have yet to start before any that have."""
    settings, count = pool.settings, len(staying)
    fewest = settings.min_hosts if pool.state == "active" else 0
    most = 0 if pool.state == "removing" else settings.max_hosts
    for host in sorted(staying, key=lambda each: (each.phase == "joined", each.age)):
        if host.runs or host.name in busy:
            continue
        if count > most:
            why = "is more than its pool may have"
        elif host.is_outworn:
            why = "has too little time left for the jobs that wait"
        elif count > fewest and host.unused > settings.idle:
            why = "was idle" if host.phase == "joined" else "is no longer needed"
        else:
            continue
        count -= 1
        yield HostUpdate(host.name, "retire", why)


def _how_many_to_start(pool: PoolRow, staying: list[PoolHostRow]) -> int:
    settings = pool.settings
    asked = sum(host.phase == "asked" for host in staying)
    wanted = max(pool.wanted, settings.min_hosts - len(staying)) if pool.state == "active" else 0
    if pool.failures:
        # One at a time, until one works.
        is_trying = any(host.phase != "joined" for host in staying)
        wanted = 0 if is_trying or pool.failed_ago < backoff(pool.failures) else min(wanted, 1)
    return max(0, min(wanted, settings.max_hosts - len(pool.hosts), MAX_AT_ONCE - asked))
