"""`gridlite logs`: prints a job's output, which the master fetches from the job's host."""

import sys
import time
from argparse import Namespace

from gridlite.errors import Refusal
from gridlite.gdi.messages.job_details import EXPLAIN_JOB, READ_OUTPUT, Output, Stream
from gridlite.gdi.messages.jobs import OfJob
from gridlite_api.session import Session
from gridlite_cli.common.output import advise
from gridlite_cli.subcommands.jobs.lookup import job_and_task

POLL_SECONDS = 0.5
STREAMS: tuple[Stream, ...] = "stdout", "stderr"


def show(options: Namespace) -> int:
    session = Session()
    id, task = job_and_task(session, options.job)
    if task is None and (array := session.call(EXPLAIN_JOB, OfJob(job=id)).array):
        task = array.first
        advise(f"job {id} is an array, and this is its task {task}; name another as {id}.TASK")
    chosen = [name for name in STREAMS if getattr(options, name)]
    reader = _Reader(session, id, task or 1, chosen or list(STREAMS), options.follow)
    while not reader.catch_up() and options.follow:
        time.sleep(POLL_SECONDS)
    if not reader.paths:
        raise Refusal(f"job {id} has not started", f"`gridlite why {id}` says why")
    if not reader.has_found_a_file:
        hint = "if that host has left the cluster, the file is looked for on the head"
        raise Refusal(f"there is no file {' or '.join(reader.paths)} on the job's host", hint)
    return 0


class _Reader:
    def __init__(
        self, session: Session, job: int, task: int, streams: list[Stream], patient: bool
    ) -> None:
        self._session = session
        self._job, self._task = job, task
        self._offsets = dict.fromkeys(streams, 0)
        self._patient = patient
        # By path, the stream that it is read as. Both may go to one file.
        self.paths: dict[str, str] = {}
        self.has_found_a_file = False

    def catch_up(self) -> bool:
        """Prints what is new. True if the task had already ended, so that no more will come."""
        return all([self._copy(stream) for stream in self._offsets])  # noqa: C419

    def _copy(self, stream: Stream) -> bool:
        target = sys.stderr if stream == "stderr" and len(self._offsets) > 1 else sys.stdout
        while True:
            request = Output(
                job=self._job, task=self._task, stream=stream, offset=self._offsets[stream]
            )
            reply = self._session.call(READ_OUTPUT, request, patient=self._patient)
            file = reply.file
            if not file:
                return reply.is_over
            if (file.blocks_of or self.paths.get(file.path, stream)) != stream:
                return reply.is_over
            self.paths.setdefault(file.path, stream)
            self.has_found_a_file |= file.data is not None
            if not file.data:
                return reply.is_over
            self._offsets[stream] = file.next
            target.buffer.write(file.data)
            target.buffer.flush()
