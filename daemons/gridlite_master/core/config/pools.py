"""A pool in the configuration: a host group in its queues, and an execution host for each host."""

from collections.abc import Collection, Mapping

from gridlite.errors import Refusal
from gridlite.gdi.messages.config import Edit
from gridlite.gdi.messages.pools import PoolSettings
from gridlite.model.config.hostgroups import members_of
from gridlite.model.config.overrides import join_overrides, split_overrides
from gridlite.model.config.store import Attributes, Objects
from gridlite.model.config.table import KINDS
from gridlite.model.config.words import split_pairs
from gridlite.model.devices import GPU
from gridlite_master.core.config.defaults import GPU_COMPLEX
from gridlite_master.core.config.edits import apply

ALL_HOSTS = "@allhosts"


def _edited(objects: Objects, edit: Edit) -> Objects:
    return apply(objects, edit, "gridlite scale").objects


def with_pool(objects: Objects, pool: PoolSettings) -> Objects:
    group = f"@{pool.name}"
    objects = _edited(objects, Edit(verb="add", kind="hostgroup", names=[group], objects=[{}]))
    if pool.gpus:
        objects = objects | {"complex": {GPU: GPU_COMPLEX} | objects["complex"]}
    listed = {"hostlist": group}
    if "all.q" in pool.queues and ALL_HOSTS in objects["hostgroup"]:
        edit = Edit(verb="aattr", kind="hostgroup", names=[ALL_HOSTS], attributes=listed)
        objects = _edited(objects, edit)
    for queue in pool.queues:
        if queue not in objects["queue"]:
            raise Refusal(f'there is no queue "{queue}"', "`qconf -sql` lists them; see --queue")
        if not (queue == "all.q" and ALL_HOSTS in members_of(objects["queue"][queue])):
            objects = _edited(
                objects, Edit(verb="aattr", kind="queue", names=[queue], attributes=listed)
            )
        objects = with_slots(objects, [queue], group, pool.slots)
    return objects


def with_slots(objects: Objects, queues: Collection[str], place: str, slots: int) -> Objects:
    """`place` is a host or a group."""
    changed = {
        name: queue
        | {"slots": join_overrides(split_overrides(queue["slots"]) | {place: str(slots)})}
        for name, queue in objects["queue"].items()
        if name in queues
    }
    return objects | {"queue": objects["queue"] | changed}


def host_attributes(objects: Objects, pool: PoolSettings, slots: int, gpus: int = 0) -> Attributes:
    """Its slots are limited on the host too, so that several queues cannot overfill it.

    A real host gets no GPUs here, as it reports their ids itself.
    """
    values = [f"slots={slots}", *filter(None, [pool.complex_values])]
    if GPU in objects["complex"] and gpus and GPU not in split_pairs(pool.complex_values):
        ids = " ".join(map(str, range(gpus)))
        values.append(f"{GPU}={gpus}" + f"({ids})" * (objects["complex"][GPU]["type"] == "RSMAP"))
    # Among no other hosts, so that checking it costs little.
    bare: Objects = {kind: {} for kind in objects} | {"complex": objects["complex"]}
    edit = Edit(
        verb="add", kind="exechost", names=["a"], objects=[{"complex_values": ",".join(values)}]
    )
    return _edited(bare, edit)["exechost"]["a"]


def with_hosts(objects: Objects, pool: PoolSettings, hosts: Mapping[str, Attributes]) -> Objects:
    if (name := f"@{pool.name}") not in objects["hostgroup"]:  # `gridlite config apply` can do that
        objects = with_pool(objects, pool)
    members = dict.fromkeys([*members_of(group := objects["hostgroup"][name]), *hosts])
    return objects | {
        "exechost": {**objects["exechost"], **hosts},
        "submithost": objects["submithost"]
        | {host: {} for host in hosts if host not in objects["submithost"]},
        "hostgroup": objects["hostgroup"] | {name: group | {"hostlist": " ".join(members)}},
    }


def without(objects: Objects, places: Collection[str]) -> Objects:
    """With no word of these hosts or groups, whatever an admin has set for them meanwhile."""
    gone, changed = set(places), dict(objects)
    for kind in "exechost", "submithost", "adminhost", "conf", "hostgroup":
        if not gone.isdisjoint(objects[kind]):
            changed[kind] = {name: each for name, each in objects[kind].items() if name not in gone}
    for kind in "hostgroup", "queue":
        changed[kind] = {name: _cleared(kind, each, gone) for name, each in changed[kind].items()}
    return changed


def _cleared(kind: str, attributes: Attributes, gone: set[str]) -> Attributes:
    """The same object if nothing is to go, so that it is not written again."""
    changes = {}
    if not gone.isdisjoint(members := members_of(attributes)):
        changes["hostlist"] = " ".join(each for each in members if each not in gone) or "NONE"
    for name, text in attributes.items():
        if KINDS[kind].has_overrides(name) and not gone.isdisjoint(values := split_overrides(text)):
            changes[name] = join_overrides({at: values[at] for at in values if at not in gone})
    return attributes | changes if changes else attributes
