"""Starts workers. At a site it is the one part of the server that stays root.

It reads no HTTP. It believes the server's word for who is calling only behind a sign-on proxy, and
then for no system account. Otherwise it wants a login's secret, and asks the master whose that is.
"""

import contextlib
import json
import os
import pwd
import signal
import socket
import subprocess
import sys
import threading
from typing import Any

from gridlite.cell import Cell
from gridlite.errors import OutOfService, Refusal
from gridlite.gdi.client import Channel
from gridlite.gdi.frames import error_body, unpack
from gridlite.system.launchers import command_to_run
from gridlite_api.session import Session
from gridlite_web.settings import Settings
from gridlite_web.users import accounts

MAX_REQUEST = 4096
MAX_AT_ONCE = 32
_PASSED_ON = (
    *("SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_JSV_TIMEOUT", "GRIDLITE_HOST", "LANG", "TZ"),
)
_OWN = "HOME", "USER", "LOGNAME", "SHELL", "PATH"


def main() -> None:
    """Each message on stdin brings a socket, which becomes the worker's. Ends with the server."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    settings, server = Settings(**json.loads(sys.argv[1])), socket.socket(fileno=0)
    command, room = command_to_run("gridlite_web.users.worker"), threading.Semaphore(MAX_AT_ONCE)

    def serve(message: bytes, connection: socket.socket) -> None:
        with connection:
            try:
                worker = _start(command, settings, unpack(message), connection)
            except Refusal as refusal:
                with contextlib.suppress(OSError):
                    Channel(connection).send("error", error_body(refusal))
                return
            finally:
                room.release()
        worker.wait()

    while room.acquire():
        message, descriptors, _, _ = socket.recv_fds(server, MAX_REQUEST, 1)
        if not descriptors:
            return
        connection = socket.socket(fileno=descriptors[0])
        threading.Thread(target=serve, args=(message, connection), daemon=True).start()


def _start(
    command: list[str], settings: Settings, proof: Any, connection: socket.socket
) -> "subprocess.Popen[bytes]":
    user, secret = map(str, proof)
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    identity: dict[str, Any] = {}
    if not settings.site:
        environment |= {name: os.environ[name] for name in _OWN if name in os.environ}
    elif not user:
        account = pwd.getpwnam(settings.run_as)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    else:
        with Session(Cell.find(), only_reads=True) as session:
            if is_by_login := bool(secret or not settings.user_header):
                user = accounts.check_secret(session, settings, secret).user
        account = accounts.account_of(user, may_be_system=is_by_login)
        groups = os.getgrouplist(user, account.pw_gid)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
        path = f"{session.cell.binaries}:/usr/local/bin:/usr/bin:/bin"
        own = account.pw_dir, user, user, account.pw_shell or "/bin/sh", path
        environment |= dict(zip(_OWN, own, strict=True))
    try:
        return subprocess.Popen(
            command,
            stdin=connection.fileno(),
            # Its user can take it over, and must not get at the server's log.
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=environment,
            start_new_session=True,
            **identity,
        )
    except OSError as error:
        raise OutOfService(f"cannot start a process for {user}: {error.strerror}") from None
