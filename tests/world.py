"""The master's real core with no sockets, clock or disk."""

from gridlite.gdi.messages.execd import Hello, Load
from gridlite.gdi.messages.submit import Submit
from gridlite.model.jobs import Caller, JobSpec
from gridlite.model.runs import Report, RunResult
from gridlite_master.core.config import edits
from gridlite_master.core.config.defaults import initial_objects
from gridlite_master.core.config.resolve import resolve
from gridlite_master.core.events.host_events import on_hello
from gridlite_master.core.events.run_reports import on_report
from gridlite_master.core.events.schedule import schedule
from gridlite_master.core.events.tick import on_tick
from gridlite_master.core.requests.configure import (
    change_configuration,
    drop_empty_orphans,
    install,
)
from gridlite_master.core.requests.submit import submit
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.effects import Effects
from gridlite_master.spool.records import restore, snapshot

ALICE = Caller("alice", 1000, "alice", 1000, ("alice",), "head")
BOB = Caller("bob", 1001, "bob", 1001, ("bob",), "head")
MANAGER = Caller("root", 0, "root", 0, ("root",), "head")


class World:
    def __init__(self):
        self.cluster = Cluster()
        self.cluster.authority = b"authority"
        self.cluster.next_job_id = 1
        self.disk = {}
        self.history = []
        self.log = []
        objects = initial_objects("head", "root", shared=False)
        install(self.cluster, objects, resolve(objects))

    def edit(self, edit):
        change_configuration(self.cluster, edits.apply(self.cluster.objects, edit, "root").objects)

    def set(self, kind, name, attribute, value):
        self.edit(edits.set_attribute(kind, name, attribute, str(value)))

    def add(self, kind, name, **attributes):
        self.edit(edits.Edit(verb="add", kind=kind, names=[name], objects=[attributes]))

    def set_scheduler(self, **attributes):
        objects = self.cluster.objects
        changed = {"global": objects.get("sched", {}).get("global", {}) | attributes}
        change_configuration(self.cluster, objects | {"sched": changed})

    def add_complexes(self, *lines):
        fields = "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency"
        added = {
            line.split()[0]: dict(zip(fields, line.split()[1:], strict=True)) for line in lines
        }
        objects = self.cluster.objects
        change_configuration(self.cluster, objects | {"complex": objects["complex"] | added})

    def add_host(self, name, slots):
        change_configuration(self.cluster, edits.with_host(self.cluster.objects, name, slots))

    def remove_host(self, name):
        """By the steps of the admin's guide."""
        listed = {"hostlist": name}
        self.edit(
            edits.Edit(verb="dattr", kind="hostgroup", names=["@allhosts"], attributes=listed)
        )
        self.edit(edits.Edit(verb="purge", kind="queue", names=[f"all.q@{name}"], words=["*"]))
        for kind in "exechost", "submithost":
            self.edit(edits.Edit(verb="delete", kind=kind, names=[name]))

    def hello(self, name, runs=(), incarnation="first", **load):
        values = {"arch": "lx-amd64", "num_proc": "4"} | load
        report = Load(values=values, sensed=True)
        hello = Hello(
            port=6445, incarnation=incarnation, runs=tuple(runs), load=report, is_upgraded=True
        )
        on_hello(self.cluster, self.cluster.host(name), hello, name)

    def submit(self, caller=ALICE, verify="", hold=False, **fields):
        spec = JobSpec(**{"name": "job", "command": "true", "binary": True} | fields)
        return submit(self.cluster, caller, spec, Submit(spec={}, verify=verify, hold=hold)).job

    def end(self, run, hosts=None, **result):
        for host in list(run.record.hosts if hosts is None else hosts):
            report = Report(key=run.key, number=1, result=RunResult(**result))
            on_report(self.cluster, self.cluster.hosts[host], report)

    def advance(self, seconds):
        self.cluster.now += seconds
        self.cluster.uptime += seconds
        on_tick(self.cluster)
        drop_empty_orphans(self.cluster)

    def settle(self):
        """Schedules and commits. Returns the messages to hosts."""
        while self.cluster.wants_scheduling:
            schedule(self.cluster)
        effects, self.cluster.effects = self.cluster.effects, Effects()
        for kind, key, body in snapshot(self.cluster, effects.changed):
            self.disk[kind, key] = body
        self.history += effects.history
        self.log += effects.log
        return effects.messages

    def restart(self):
        before, self.cluster = self.cluster, Cluster()
        self.cluster.now, self.cluster.uptime = before.now, before.uptime
        restore(self.cluster, ((*key, body) for key, body in self.disk.items() if body))
