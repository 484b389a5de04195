"""Runs a provider's programs so that one which outlives the scaler cannot leak a host.

A program that starts or stops a host holds that host's lock, even if the scaler dies under it. So a
stop cannot come before the start that it is to undo, nor hit a later host of the same name.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

from gridlite.errors import Refusal

# The shell keeps the lock, which is its stdin. The program gets the pipe, and so its children,
# which may run for long, do not hold the lock.
_WRAPPER = 'pipe=$1; shift; "$@" < "$pipe"; exit'
_OUTPUT_KEPT = 600


@contextlib.contextmanager
def locked(directory: str, host: str, seconds: float) -> Iterator[BinaryIO]:
    path, deadline = f"{directory}/{host}.lock", time.monotonic() + seconds
    with open(path, "wb") as lock:
        while not _try_lock(lock):
            if time.monotonic() > deadline:
                raise Refusal("an earlier command for it has not ended")
            time.sleep(0.2)
        try:
            yield lock
        finally:
            os.unlink(path)


def _try_lock(lock: BinaryIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def run(
    words: Sequence[str],
    environment: Mapping[str, str],
    seconds: float,
    text: str = "",
    lock: BinaryIO | None = None,
) -> str:
    """Returns its stdout. `text` is its stdin, and must be short enough for a pipe to hold."""
    name, (reading, writing) = os.path.basename(words[0]), os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(os.fsencode(text))
    # Files, as something that it leaves running would keep a pipe open.
    with open(reading, "rb"), tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            ["/bin/sh", "-c", _WRAPPER, name, f"/dev/fd/{reading}", *words],
            stdin=lock or subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            pass_fds=[reading],
            env=environment,
            cwd="/",
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise Refusal(f"{name} did not end within {seconds:g} s") from None
        if status:
            said = end_of(errors) or end_of(out)
            raise Refusal(f"{name} exited with status {status}" + f": {said}" * bool(said))
        out.seek(0)
        return out.read().decode(errors="replace")


def end_of(file: BinaryIO) -> str:
    """Its last lines, as one."""
    file.seek(max(0, os.fstat(file.fileno()).st_size - _OUTPUT_KEPT))
    lines = file.read(_OUTPUT_KEPT).decode(errors="replace").strip().splitlines()
    return "; ".join(filter(None, map(str.strip, lines[-3:])))
