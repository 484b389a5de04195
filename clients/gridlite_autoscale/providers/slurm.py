"""Each host is a Slurm job of the cluster's owner."""

import contextlib
import math
import os
import shlex
import time
from typing import BinaryIO

from gridlite.errors import Refusal
from gridlite.system.own_user import own_name
from gridlite.system.pool_files import Ticket
from gridlite_autoscale.policy import Sighting
from gridlite_autoscale.providers import programs
from gridlite_autoscale.providers.base import Provider

COMMAND_SECONDS = 120
# Slurm gives a cancelled job 30 s by default, and then runs the node's epilog.
STOP_SECONDS = 300
_QUEUED = "PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD"
_ENDING = "COMPLETING", "STAGE_OUT"


class Slurm(Provider):
    """A job is found by its name, as a scaler that dies may never have learnt its id."""

    def start(self, ticket: Ticket) -> None:
        log = shlex.quote(self._log(ticket.host))
        # Slurm would fail the job if it could not open the log. Only its owner can read a script.
        script = (
            f"#!/bin/sh\numask 077\nmkdir -p {shlex.quote(self.setup.options['logs'])}\n"
            f"true > {log} && exec > {log} 2>&1\n"
            f"exec {shlex.join(self.setup.options['host_command'])} << 'END'\n"
            f"{ticket.encode()}\nEND\n"
        )
        with programs.locked(self.cell.scaler_dir, ticket.host, COMMAND_SECONDS) as lock:
            words = self._sbatch(ticket.host)
            programs.run(words, self.setup.environment, COMMAND_SECONDS, script, lock)

    def check(self) -> None:
        words = [*self._sbatch("check"), "--test-only"]
        programs.run(words, self.setup.environment, COMMAND_SECONDS, "#!/bin/sh\n")

    def _sbatch(self, host: str) -> list[str]:
        pool, given = self.pool, self.setup.options["sbatch"]
        shape = ["--nodes=1", "--ntasks=1", f"--cpus-per-task={pool.slots}"]
        # Slurm refuses two ways of asking for the same thing.
        if pool.memory and not any(word.startswith("--mem") for word in given):
            shape.append(f"--mem={math.ceil(pool.memory / (1 << 20))}M")
        if pool.gpus and not any(word.startswith(("--gres", "--gpus", "-G")) for word in given):
            shape.append(f"--gres=gpu:{pool.gpus}")
        # The user's options win over the first of ours. A token is good for only one start.
        usual = "--output=/dev/null", "--chdir=/"
        return ["sbatch", *shape, *usual, *given, f"--job-name={self._job(host)}", "--no-requeue"]

    def stop(self, host: str) -> None:
        name, deadline, pause = f"--name={self._job(host)}", time.monotonic() + STOP_SECONDS, 0.5
        with programs.locked(self.cell.scaler_dir, host, COMMAND_SECONDS) as lock:
            self._run("scancel", f"--user={own_name()}", name, lock=lock)
            while self._queue(name):
                if time.monotonic() > deadline:
                    raise Refusal(f"its job is still in squeue, {STOP_SECONDS} s after scancel")
                time.sleep(pause := min(10, 1.5 * pause))
        with contextlib.suppress(OSError):
            os.unlink(self._log(host))

    def status(self) -> dict[str, Sighting]:
        found, suffix = {}, self._job("")
        for id, state, reason, name in self._queue():
            if name.endswith(suffix):
                host = name.removesuffix(suffix)
                if state in _ENDING:
                    found[host] = Sighting(True, self.last_words(host))
                else:
                    why = f": {reason}" if state in _QUEUED and reason != "None" else ""
                    found[host] = Sighting(False, f"Slurm job {id} is {state.lower()}{why}")
        return found

    def last_words(self, host: str) -> str:
        with contextlib.suppress(OSError), open(self._log(host), "rb") as log:
            return programs.end_of(log) or "its Slurm job has ended"
        return "its Slurm job has ended, and left no log"

    def _queue(self, *filters: str) -> list[list[str]]:
        # With --all, as a partition may be hidden.
        form = "--all", "--noheader", "--format=%i|%T|%r|%j"
        lines = self._run("squeue", f"--user={own_name()}", *form, *filters).splitlines()
        return [fields for line in lines if len(fields := line.split("|", 3)) == 4]

    def _run(self, *words: str, lock: BinaryIO | None = None) -> str:
        # A user's defaults for these two commands could hide a job, which would then be leaked.
        given = self.setup.environment
        plain = {
            name: given[name] for name in given if not name.startswith(("SQUEUE_", "SCANCEL_"))
        }
        return programs.run(words, plain, COMMAND_SECONDS, lock=lock)

    def _job(self, host: str) -> str:
        return f"{host}.gridlite-{self.mark}"

    def _log(self, host: str) -> str:
        return f"{self.setup.options['logs']}/{self._job(host)}.log"
