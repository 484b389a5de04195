"""The web server's copy of the cluster's state, and the master's list of changes."""

import asyncio
import random
from collections import Counter
from typing import get_args

import pytest

from gridlite.gdi.messages.overview import JobState, JobSummary, RunUsage
from gridlite.model.runs import RunKey
from gridlite_master.core.state.effects import Effects
from gridlite_master.runtime import job_changes
from gridlite_web.live import job_index, usage
from gridlite_web.live.fresh import Fresh
from gridlite_web.live.job_index import JobIndex, Search, SortKey


def random_job(chance, id):
    state = chance.choice(get_args(JobState))
    is_over = state in ("succeeded", "failed", "deleted")
    blank = JobSummary(*[0] * len(JobSummary._fields))
    return blank._replace(
        id=id,
        name=chance.choice(["a", "B", "ab"]),
        owner=f"user{id % 3}",
        project="",
        host="",
        state=state,
        started_at=chance.randrange(3),
        ended_at=is_over and chance.randrange(1, 4),
        slots=chance.randrange(1, 4),
        ready=0 if is_over else chance.randrange(3),
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_index_agrees_with_a_plain_count_and_stays_bounded(seed, monkeypatch):
    monkeypatch.setattr(job_index, "MAX_ENDED", 12)
    monkeypatch.setattr(job_index, "MAX_ENDED_OF_A_USER", 5)
    monkeypatch.setattr(job_index, "REUSE", 0)
    chance, index = random.Random(seed), JobIndex()
    for _ in range(300):
        version, before, id = index.version, dict(index.jobs), chance.randrange(60)
        index.put(random_job(chance, id)) if chance.random() < 0.9 else index.remove(id)
        jobs = index.jobs.values()
        changed = [job for job in jobs if before.get(job.id) != job]
        assert [job for _, job in index.changed_since(version)] == changed
        assert +index.states == Counter(job.state for job in jobs if not job.ended_at)
        assert index.wanted["slots"] == sum(job.ready * job.slots for job in jobs)
        ended = Counter(job.owner for job in jobs if job.ended_at)
        assert ended.total() <= 12 and max(ended.values(), default=0) <= 5

        search = Search("user1", ("b",), frozenset(), chance.choice(get_args(SortKey)))
        found, descending, seen, after = index.search(search), chance.random() < 0.5, [], None
        while page := found.page(after, 2, descending)[1]:
            seen, after = seen + page, found.place_of(page[-1])
        matches = [job for job in jobs if job.owner == "user1" and job.name != "a"]
        assert seen == sorted(matches, key=found.place_of, reverse=descending)


def test_a_long_series_stays_small_and_keeps_its_peak_and_its_rate():
    series = usage.Series(0)
    for now in range(5, 500_000, 5):
        series.add(now, RunUsage(1, 0, 0, 2 * now, 900 if now == 7775 else 100, 0, 0, 0))
    document = series.document(0)
    assert usage.MAX_POINTS / 3 < len(document["time"]) <= usage.MAX_POINTS
    assert (max(document["memory"]), set(document["cores"])) == (900, {2})
    assert document["time"][-1] == now


async def test_callers_share_a_look_but_never_one_that_began_before_they_asked():
    looks, release = [], asyncio.Event()

    async def look():
        looks.append(len(looks))
        await release.wait()
        return len(looks)

    fresh = Fresh(look)
    first = asyncio.create_task(fresh.get())
    while not looks:
        await asyncio.sleep(0)
    later = [asyncio.create_task(fresh.get()) for _ in range(20)]
    await asyncio.sleep(0)
    release.set()
    assert (await first, set(await asyncio.gather(*later))) == (1, {2})


def test_the_master_forgets_changes_that_nobody_fetches(monkeypatch):
    monkeypatch.setattr(job_changes, "MAX_KEPT", 4)
    log = job_changes.JobChangeLog()
    changed = dict.fromkeys(
        [("job", 1), ("progress", "2.7"), ("run", RunKey(3, 1, 1)), ("host", "4")]
    )
    log.note(Effects(changed))
    start = log.end()
    log.note(Effects(changed))
    assert log.since(start, 99) == [1, 2, 3]
    log.note(Effects(changed))
    later = log.end()
    log.note(Effects(changed))
    assert (log.since(start, 99), log.since(later, 2)) == (None, [1, 2])
    monkeypatch.setattr(job_changes, "KEPT_SECONDS", -1)
    log.note(Effects(changed))
    assert log.since(later, 99) is None
