"""Some seeds of the simulation of pools, and what many hosts leave behind."""

import gc
from types import FunctionType, ModuleType

import pytest

from gridlite.gdi.messages.pools import PoolSettings
from gridlite.model.tasks import TaskRange
from simulation.scaling import Site, play


# In 470, a dead scaler's stop is still under way when its host's name is wanted again.
@pytest.mark.parametrize("seed", [*range(25), 470])
def test_hosts_that_fail_dawdle_and_vanish(seed):
    play(seed)


def names_within(root):
    """The names of the pool's hosts that can be reached from there."""
    seen, found, stack = set(), set(), [root]
    while stack:
        each = stack.pop()
        if isinstance(each, str) and "cloud-" in each:
            found.add(each)
        elif id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            stack += gc.get_referents(each)
            stack += each if isinstance(each, dict) else ()
    return found


@pytest.mark.parametrize("hosts", [1000, pytest.param(10_000, marks=pytest.mark.long)])
def test_hosts_that_came_and_went_leave_nothing(hosts):
    site = Site(1, PoolSettings("cloud", "model", slots=1, max_hosts=250, idle=3, lifetime=999))
    before = dict(site.cluster.objects)
    while len(site.tickets) < hosts:
        site.submit_job(20, array=TaskRange(1, 250, 1))
        site.until(lambda: not (site.cluster.jobs or site.cluster.pool_hosts))
    site.tick()
    assert site.cluster.objects | {"user": {}} == before
    assert not names_within(site.cluster) and not names_within(
        vars(site.scaler) | {"provider": 0, "_threads": 0}
    )
    assert not [
        key for key, body in site.world.disk.items() if body and b"cloud-" in key[1].encode() + body
    ]
