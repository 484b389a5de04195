"""A cluster that gets all its hosts from a pool."""

import contextlib
from pathlib import Path

import psutil

from harness import GRIDLITE, Cluster, is_alive


class Head(Cluster):
    def start(self):
        self.ok(GRIDLITE, "up", "--slots", 0)

    def processes(self):
        """With those of the pools' hosts, which have cells of their own."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                root = Path(process.environ().get("SGE_ROOT", "/"))
                found += [process] * (root.is_relative_to(self.folder) and is_alive(process.pid))
        return found


def hosts_of(cluster):
    (pool,) = cluster.json(GRIDLITE, "scale", "list")["pools"]
    return {each["name"]: each["state"] for each in pool["hosts"]}
