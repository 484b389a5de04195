"""Starts the server: takes its port and its key, gives up root, and serves until it is stopped."""

import asyncio
import contextlib
import errno
import json
import logging
import os
import pwd
import resource
import signal
import socket
import ssl
import stat
import sys
from collections.abc import Iterator

import uvicorn
import uvloop

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.gdi.messages.logins import (
    BROWSER_SECONDS,
    LIST_LOGINS,
    NEW_LOGIN,
    REVOKE_LOGINS,
    ListLogins,
    NewLogin,
    RevokeLogins,
)
from gridlite.system import systemd, web_address
from gridlite.system.daemon import use_all_descriptors
from gridlite_api.session import Session
from gridlite_web.app import make_app
from gridlite_web.connections import MAX_CONNECTIONS, LimitedProtocol
from gridlite_web.service import Service
from gridlite_web.settings import Settings
from gridlite_web.users.pool import MAX_WORKERS, Workers

USUAL_PORT = 6480
STOP_SECONDS = 5
_SPARE_DESCRIPTORS = MAX_WORKERS + 64


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own version dies of the signal at the end, before anything is tidied up."""
        yield


def main() -> None:
    level = "<4>" if systemd.is_in_charge() else "gridlite: "
    logging.basicConfig(level=logging.WARNING, format=f"{level}%(message)s")
    # Whoever can reach the port could fill the log with requests that are not HTTP.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    try:
        _run(Cell.find(), Settings(**json.loads(sys.argv[1])))
    except Refusal as refusal:
        lines = f"{refusal.message}\n{refusal.hint}".strip().splitlines()
        sys.exit("\n".join(f"gridlite: {line}" for line in lines))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    sys.stdout.flush()
    # A thread may still be waiting for a master that has hung.
    os._exit(0)


def _run(cell: Cell, settings: Settings) -> None:
    listening = _unix_socket(settings) if settings.socket else _tcp_socket(settings)
    service = Service(cell, settings, Workers(settings))
    use_all_descriptors()
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    LimitedProtocol.most = max(16, min(MAX_CONNECTIONS, descriptors - _SPARE_DESCRIPTORS))
    config = _configure(service)
    if settings.site:
        _become(settings.run_as)
        print(f"gridlite web serves {settings.site}", flush=True)
        return uvloop.run(_serve(service, config, listening))
    with _logged_in_link(cell, listening.getsockname()[1]):
        return uvloop.run(_serve(service, config, listening))


def _configure(service: Service) -> uvicorn.Config:
    settings = service.settings
    config = uvicorn.Config(
        make_app(service),
        http=LimitedProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=20,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    config.load()
    if settings.certificate:
        config.ssl = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # With a password given, a key that needs one fails, rather than ask for it.
            config.ssl.load_cert_chain(settings.certificate, settings.key or None, "")
        except OSError as error:
            named = " and ".join(filter(None, (settings.certificate, settings.key)))
            hint = "they must be in PEM, belong together, and have no password"
            raise Refusal(f"cannot use {named}: {error.strerror}", hint) from None
    return config


async def _serve(service: Service, config: uvicorn.Config, listening: socket.socket) -> None:
    server = _Server(config)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, service.stopping.set)
    async with service.running():
        serving = asyncio.create_task(server.serve([listening]))
        systemd.notify("READY=1")
        while not (service.stopping.is_set() or serving.done()):
            if service.workers.process.poll() is not None:
                raise Refusal("the process that starts users' workers has died")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(service.stopping.wait(), 1)
        server.should_exit = True
        await serving


def _tcp_socket(settings: Settings) -> socket.socket:
    port = USUAL_PORT if settings.port is None else settings.port
    is_dual = not settings.address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in settings.address else socket.AF_INET
    try:
        return socket.create_server(
            (settings.address, port), family=family, backlog=1024, dualstack_ipv6=is_dual
        )
    except OSError as error:
        if settings.port is None and error.errno == errno.EADDRINUSE:
            return socket.create_server((settings.address, 0), backlog=1024)
        cause = error.strerror.partition(" (")[0] if error.strerror else error
        raise Refusal(f"cannot listen on port {port}: {cause}", "--port names another") from None


def _unix_socket(settings: Settings) -> socket.socket:
    """Whoever can open it can claim to be any user, so it is the proxy's alone."""
    proxy, listening = _account(settings.proxy_user), socket.socket(socket.AF_UNIX)
    usual = os.umask(0o022)
    try:
        os.makedirs(os.path.dirname(settings.socket), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISSOCK(os.lstat(settings.socket).st_mode):
                os.unlink(settings.socket)
        os.umask(0o177)
        listening.bind(settings.socket)
        os.chown(settings.socket, proxy.pw_uid, proxy.pw_gid, follow_symlinks=False)
    except OSError as error:
        raise Refusal(f"cannot listen on {settings.socket}: {error.strerror or error}") from None
    finally:
        os.umask(usual)
    listening.listen(1024)
    return listening


def _account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise Refusal(f'there is no user "{name}"') from None


def _become(name: str) -> None:
    account = _account(name)
    os.chdir("/")
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)


@contextlib.contextmanager
def _logged_in_link(cell: Cell, port: int) -> Iterator[None]:
    """The login ends with this server, as whoever takes the port next gets it from an open page."""
    label = web_address.label(cell, url := f"http://127.0.0.1:{port}")
    with Session(cell, only_reads=True) as session:
        _revoke(session, label)
        link = session.call(NEW_LOGIN, NewLogin(kind="link", seconds=BROWSER_SECONDS, label=label))
    with web_address.announced(cell, url):
        print(f"Open this link, which works once:\n\n    {web_address.link(url, link.secret)}\n")
        if "SSH_CONNECTION" in os.environ:
            tunnel = f"ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}"
            print(f"On the machine with your browser, first run:\n\n    {tunnel}\n")
        print("`gridlite web login` prints another. Ctrl-C stops the server.", flush=True)
        try:
            yield
        finally:
            with contextlib.suppress(Refusal), Session(Cell(cell.root), only_reads=True) as session:
                _revoke(session, label)


def _revoke(session: Session, label: str) -> None:
    if ids := [each.id for each in session.call(LIST_LOGINS, ListLogins()) if each.label == label]:
        session.call(REVOKE_LOGINS, RevokeLogins(ids=tuple(ids)))
