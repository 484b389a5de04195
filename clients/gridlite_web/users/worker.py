"""Carries out one user's requests, one at a time, as that user. Its stdin leads to the server."""

import contextlib
import json
import os
import signal
import socket
import traceback

from gridlite.errors import Refusal
from gridlite.gdi.client import Channel
from gridlite.gdi.frames import Frame, error_body
from gridlite_api.documents import plain
from gridlite_api.session import Session
from gridlite_web.operations import actions, cluster, jobs, submitting, tasks

# The server cannot kill another user's process, so one that is stuck ends by itself.
OPERATION_SECONDS = 120
_MODULES = {module.__name__: module for module in (actions, cluster, jobs, submitting, tasks)}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with contextlib.suppress(ConnectionError):
        channel.send("ready")
        while frame := channel.receive():
            signal.alarm(OPERATION_SECONDS)
            try:
                channel.send("ok", _carry_out(frame))
            except Refusal as refusal:
                channel.send("error", error_body(refusal))
            except Exception:
                channel.send("fault", traceback.format_exc())
            signal.alarm(0)


def _carry_out(frame: Frame) -> bytes:
    module, name, only_reads, arguments, keywords = frame.body
    try:
        with Session(only_reads=only_reads) as session:
            document = getattr(_MODULES[module], name)(session, *arguments, **keywords)
    finally:
        os.chdir("/")
    return json.dumps(plain(document), separators=(",", ":")).encode()
