"""Which hosts the waiting jobs would use, where jobs go, and the policy's rules."""

import pytest

from gridlite.errors import Denied, Refusal
from gridlite.gdi.messages.pools import ChangePool, HostUpdate, PoolSettings
from gridlite.model.tasks import TaskRange
from gridlite_api.why import waiting
from gridlite_autoscale import policy
from gridlite_cli.subcommands.scale import slurm_options
from gridlite_master.core.events.host_events import on_host_lost
from gridlite_master.core.requests import pool_hosts, pools
from gridlite_master.views.explanation import explain
from simulation.scaling import join, survey
from world import World

GIB = 1 << 30


def world_with(*others, **settings):
    world = World()
    world.cluster.now = world.cluster.uptime = 1000.0
    usual = {"name": "small", "provider": "model", "slots": 4, "max_hosts": 10, "memory": 8 * GIB}
    for each in settings, *others:
        pools.add(world.cluster, PoolSettings(**usual | each), "head")
    return world


def wanted(world):
    world.settle()
    return {row.settings.name: row.wanted for row in survey(world.cluster) if row.wanted}


def start(world, count, pool="small", **more):
    names = pool_hosts.ask(world.cluster, pool, ["secret"] * count)
    for name in names:
        join(world.cluster, name, "secret", **more)
    world.settle()
    return names


def why(world, id):
    job = explain(world.cluster, world.cluster.jobs[id], None)
    return "\n".join(waiting.describe(job, job.waiting))


def tasks(count):
    return {"array": TaskRange(1, count, 1)}


def parallel(pe, low, high=0):
    return {"pe": pe, "slot_ranges": ((low, high or low),)}


def asking(**resources):
    return {"hard_resources": tuple(resources.items())}


@pytest.mark.parametrize(
    ("job", "hosts"),
    [
        ({}, 1),
        (tasks(9), 3),
        (tasks(50_000), 10),
        (tasks(99) | {"task_concurrency": 5}, 2),
        (tasks(6) | asking(m_mem_free="3G"), 3),
        (tasks(3) | parallel("smp", 3), 3),
        (parallel("mpi", 9), 3),
        (parallel("mpi", 40), 10),
        (parallel("mpi", 5, 999), 2),
        (asking(mem_free="2G", h_rt="3000"), 1),
        ({"hold": True}, 0),
        ({"start_after": 99_999}, 0),
        (parallel("mpi", 41), 0),
        (parallel("smp", 5), 0),
        (asking(m_mem_free="9G"), 0),
        (asking(h_rt="3590"), 0),
        (asking(arch="other"), 0),
    ],
)
def test_how_many_hosts_a_job_would_use(job, hosts):
    world = world_with(lifetime=3600)
    world.submit(**job)
    assert wanted(world).get("small", 0) == hosts
    if not {"hold", "start_after"} & job.keys():
        if hosts:
            world.submit(verify="e", **job)
        else:
            with pytest.raises(Refusal, match="no suitable queues"):
                world.submit(verify="e", **job)


def test_quotas_licences_and_dependencies_bind():
    world = world_with()
    world.add_complexes("licence lic INT <= YES YES 0 0")
    world.set("exechost", "global", "complex_values", "licence=5")
    first = world.submit(**tasks(99), **asking(licence="1"))
    world.submit(**tasks(99), hold_jobs=(str(first),))
    assert wanted(world) == {"small": 2}
    world.add("rqs", "few", enabled="true", limit="users {*} to slots=3")
    assert wanted(world) == {"small": 1}


def test_each_job_gets_the_first_pool_that_suits_it_and_only_what_is_lacking():
    world = world_with({"name": "large", "slots": 16, "gpus": 2, "memory": 64 * GIB})
    world.add_host("fixed", 4)
    world.hello("fixed")
    world.submit(**tasks(12))
    world.submit(**tasks(3), **asking(gpu="1"))
    assert wanted(world) == {"small": 2, "large": 2}
    pool_hosts.ask(world.cluster, "small", ["a", "b"])
    assert wanted(world) == {"large": 2}


def test_a_parallel_job_keeps_its_first_host_while_it_waits_for_the_second():
    world = world_with(idle=10)
    id = world.submit(**parallel("mpi", 8))
    assert wanted(world) == {"small": 2}
    first, _ = pool_hosts.ask(world.cluster, "small", ["a", "b"])
    pool_hosts.update(world.cluster, [HostUpdate("small-2", "started", "it is queued")])
    join(world.cluster, first, "a")
    world.advance(500)
    world.settle()
    assert policy.decide(survey(world.cluster)[0], None, set()) == (0, [], [])
    assert "waiting for 1 host from small, asked for" in why(world, id)
    assert "(it is queued)" in why(world, id)


def test_work_is_packed_and_fixed_hosts_come_first():
    world = world_with()
    start(world, 3)
    world.add_host("fixed", 2)
    world.hello("fixed")
    world.submit(**tasks(7))
    world.settle()
    assert {name: len(host.runs) for name, host in world.cluster.hosts.items() if host.runs} == {
        "fixed": 2,
        "small-1": 4,
        "small-2": 1,
    }
    retired = [HostUpdate(f"small-{number}", "retire") for number in (2, 3)]
    assert pool_hosts.update(world.cluster, retired) == ["small-3"]
    world.submit(**tasks(9))
    world.settle()
    assert not world.cluster.hosts["small-3"].runs


def test_a_host_takes_only_jobs_that_end_before_it_does_and_is_then_replaced():
    world = world_with(max_hosts=1)
    (name,) = start(world, 1, seconds_left=1000)
    short, unlimited = world.submit(**asking(h_rt="900")), world.submit()
    world.settle()
    assert all(world.cluster.jobs[id].runs for id in (short, unlimited))
    for run in list(world.cluster.runs.values()):
        world.end(run)
    world.advance(501)
    ids = world.submit(**asking(h_rt="900")), world.submit()
    world.settle()
    world.restart()
    world.hello(name)
    world.advance(6)
    assert not wanted(world) and not world.cluster.runs
    assert all("might not end before the host does" in why(world, id) for id in ids)
    (update,) = policy.decide(survey(world.cluster)[0], None, set()).updates
    assert (update.host, update.verb) == (name, "retire")


def test_a_job_that_outlasts_its_host_is_told_so():
    world = world_with()
    (name,) = start(world, 1, seconds_left=100)
    world.submit()
    world.settle()
    world.advance(101)
    on_host_lost(world.cluster, world.cluster.hosts[name])
    pool_hosts.update(world.cluster, [HostUpdate(name, verb, "?") for verb in ("lost", "gone")])
    world.settle()
    assert not world.cluster.jobs and "small-1 has reached its time limit" in str(world.history)


def test_the_first_host_corrects_the_pools_shape():
    world = world_with(gpus=1, memory=0)
    world.submit(**asking(gpu="1"))
    world.submit(**asking(m_mem_free="9G"))
    world.submit(**tasks(30))
    assert wanted(world) == {"small": 8}
    start(world, 1, slots=10)
    assert len(world.cluster.runs) == 10
    assert wanted(world) == {"small": 2}


def test_a_token_is_for_one_host_and_one_use_and_the_master_holds_the_cap():
    world = world_with(max_hosts=2)
    assert pool_hosts.ask(world.cluster, "small", ["a", "b", "c"]) == ["small-1", "small-2"]
    join(world.cluster, "small-1", "a")
    for name, secret in ("small-1", "a"), ("small-1", ""), ("small-2", "a"), ("other", "b"):
        with pytest.raises(Denied):
            join(world.cluster, name, secret)
    pool_hosts.update(world.cluster, [HostUpdate("small-2", "retire")])
    with pytest.raises(Denied):
        join(world.cluster, "small-2", "b")
    assert pool_hosts.ask(world.cluster, "small", ["d"]) == []


def test_failures_back_off_and_then_try_one_host():
    world, pauses = world_with(), []
    id = world.submit(**tasks(40))
    for _ in range(4):
        waited = 0
        while world.settle() is not None and not (
            count := policy.decide(survey(world.cluster)[0], None, set()).start
        ):
            world.advance(1)
            waited += 1
        pauses.append((waited, count))
        names = pool_hosts.ask(world.cluster, "small", ["s"] * count)
        world.advance(0.5)
        for verb in "failed", "gone":
            pool_hosts.update(world.cluster, [HostUpdate(name, verb, "no quota") for name in names])
    assert pauses == [(0, 10), (10, 1), (20, 1), (40, 1)]
    assert "they fail to start (small-13 no quota)" in why(world, id)
    pools.change(world.cluster, ChangePool(name="small", verb="pause"), "root")
    assert not wanted(world) and "paused" in why(world, id)


def test_hosts_that_never_run_their_jobs_count_as_failures():
    world = world_with(idle=10)
    world.submit()
    assert wanted(world) == {"small": 1}
    (name,) = pool_hosts.ask(world.cluster, "small", ["s"])
    world.cluster.queue_states[f"all.q@{name}"].error = "broken"
    join(world.cluster, name, "s")
    world.advance(11)
    world.settle()
    pool_hosts.update(world.cluster, policy.decide(survey(world.cluster)[0], None, set()).updates)
    (row,) = survey(world.cluster)
    assert (row.failures, row.error) == (1, f"{name} ran none of the jobs that it was started for")


def test_the_master_sends_idle_hosts_home_if_the_scaler_is_dead():
    world = world_with(idle=10)
    busy, idle = start(world, 2)
    world.submit()
    world.settle()
    world.advance(41)
    pool_hosts.retire_unwatched(world.cluster)
    assert [(each.host, each.kind) for each in world.settle()] == [(idle, "shutdown")]
    assert busy in world.cluster.members


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("--time=90", 5400),
        ("-t 1:30", 90),
        ("-t2:00:05", 7205),
        ("--time 1-2", 93_600),
        ("--time=1-0:30 -p long", 88_200),
        ("--time-min=5 --time=UNLIMITED", 0),
    ],
)
def test_slurms_time_limits(words, seconds):
    assert slurm_options.time_limit(words.split()) == seconds
