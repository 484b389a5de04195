"""`gridlite logs`."""

import sys
import time
from argparse import Namespace

from gridlite.errors import Refusal
from gridlite_cli.assist.lookup import job_and_task
from gridlite_cli.output import advise
from gridlite_cli.session import Session

POLL_SECONDS = 0.5


def show(options: Namespace) -> int:
    session = Session()
    id, task = job_and_task(session, options.job)
    if task is None and (array := session.ask("explain_job", {"job": id})["array"]):
        task = array[0]
        advise(f"job {id} is an array, and this is its task {task}; name another as {id}.TASK")
    chosen = [name for name in ("stdout", "stderr") if getattr(options, name)]
    reader = _Reader(session, id, task or 1, chosen or ["stdout", "stderr"], options.follow)
    while not reader.catch_up() and options.follow:
        time.sleep(POLL_SECONDS)
    if not reader.paths:
        raise Refusal(f"job {id} has not started", f"`gridlite why {id}` says why")
    if not reader.has_found_a_file:
        raise Refusal(f"there is no file {' or '.join(reader.paths)} on the job's host")
    return 0


class _Reader:
    def __init__(
        self, session: Session, job: int, task: int, streams: list[str], patient: bool
    ) -> None:
        self._session = session
        self._request = {"job": job, "task": task}
        self._offsets = dict.fromkeys(streams, 0)
        self._patient = patient
        # By path, the stream that it is read as. Both may go to one file.
        self.paths: dict[str, str] = {}
        self.has_found_a_file = False

    def catch_up(self) -> bool:
        """Tells whether the task was over before that."""
        return all([self._copy(stream) for stream in self._offsets])  # noqa: C419

    def _copy(self, stream: str) -> bool:
        target = sys.stderr if stream == "stderr" and len(self._offsets) > 1 else sys.stdout
        while True:
            request = self._request | {"stream": stream, "offset": self._offsets[stream]}
            reply = self._session.ask("read_output", request, patient=self._patient)
            file = reply["file"]
            if not file or self.paths.setdefault(file["path"], stream) != stream:
                return bool(reply["is_over"])
            self.has_found_a_file |= file["data"] is not None
            if not file["data"]:
                return bool(reply["is_over"])
            self._offsets[stream] = file["next"]
            target.buffer.write(file["data"])
            target.buffer.flush()
