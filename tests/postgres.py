"""A real PostgreSQL server for tests, on a Unix socket alone."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from glob import glob
from itertools import count

import psycopg

PROGRAMS = max(
    glob("/usr/lib/postgresql/*/bin"), default=os.path.dirname(shutil.which("initdb") or "")
)


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        self._numbers = count()

    def _run(self, program, *arguments):
        command = [f"{PROGRAMS}/{program}", "-D", f"{self._folder}/data", *arguments]
        # It refuses to run as root.
        user = None if os.getuid() else "nobody"
        subprocess.run(command, user=user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "start", "-l", f"{self._folder}/log", "-o", f"-h '' -k {self._folder}")

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def url(self, database):
        return f"postgresql:///{database}?host={self._folder}&user=tester"

    def new_database(self):
        name = f"spool{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextlib.contextmanager
def running():
    with tempfile.TemporaryDirectory(prefix="gridlite-pg-") as folder:
        if not os.getuid():
            shutil.chown(folder, "nobody")
        server = Postgres(folder)
        server._run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8")
        server.start()
        try:
            yield server
        finally:
            server.stop()
