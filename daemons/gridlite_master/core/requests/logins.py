"""Makes, checks and revokes logins to `gridlite web`. Only the hash of a secret is kept."""

from hashlib import sha256

from gridlite.errors import Denied, NotFound, OverQuota
from gridlite.gdi.messages.logins import ListLogins, LoginRow, NewLogin, RevokeLogins
from gridlite.model.jobs import Caller
from gridlite_master.core.state.acl import is_manager, role_of
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.logins import Login

MAX_LOGINS_OF_A_USER = 100
LINK_SECONDS = 600
MAX_LISTED = 20_000


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def add(cluster: Cluster, caller: Caller, request: NewLogin, id: str, secret: str) -> LoginRow:
    own = [
        (digest, login)
        for digest, login in cluster.logins.items()
        if login.user == caller.user and login.expires_at > cluster.now
    ]
    if len(own) >= MAX_LOGINS_OF_A_USER:
        # A browser is soon logged in again, but a script would break.
        if not (browsers := [digest for digest, login in own if login.kind != "token"]):
            raise OverQuota(
                f"you have {MAX_LOGINS_OF_A_USER} tokens, which is the limit",
                "`gridlite web tokens` lists them, and `gridlite web revoke ID` removes one",
            )
        del cluster.logins[browsers[0]]
    lifetime = min(request.seconds, LINK_SECONDS) if request.kind == "link" else request.seconds
    login = cluster.logins[_digest(secret)] = Login(
        id=id,
        user=caller.user,
        uid=caller.uid,
        host=caller.host,
        kind=request.kind,
        read_only=request.read_only,
        label=request.label,
        made_at=cluster.now,
        expires_at=cluster.now + lifetime,
        seconds=request.seconds,
    )
    return _row(cluster, login)


def redeem(cluster: Cluster, caller: Caller, link: str, secret: str) -> LoginRow:
    login = _valid(cluster, caller, link, is_link=True)
    del cluster.logins[_digest(link)]
    login = login._replace(kind="browser", expires_at=cluster.now + login.seconds)
    cluster.logins[_digest(secret)] = login
    return _row(cluster, login)


def check(cluster: Cluster, caller: Caller, secret: str) -> LoginRow:
    return _row(cluster, _valid(cluster, caller, secret, is_link=False))


def _valid(cluster: Cluster, caller: Caller, secret: str, is_link: bool) -> Login:
    login = cluster.logins.get(_digest(secret))
    if login is None or (login.kind == "link") != is_link or login.expires_at <= cluster.now:
        what = "link has been used, has expired" if is_link else "login has expired, was revoked"
        raise NotFound(f"this {what} or never was one", "`gridlite web login` makes a new one")
    # Root on any host can claim to be anybody, so a login must not gain rank by changing hosts.
    made, used = (
        role_of(cluster.config, Caller(login.user, login.uid, "", 0, (), host))
        for host in (login.host, caller.host)
    )
    if made == "user" != used:
        raise Denied(
            f"{login.user} is a {used} on {caller.host}, but this login was made on {login.host}, "
            "which is no admin host",
            "run `gridlite web login` on an admin host: `qconf -sh` lists them",
        )
    return login


def listed(cluster: Cluster, caller: Caller, request: ListLogins) -> list[LoginRow]:
    chosen = list(_chosen(cluster, caller, request).values())
    return [_row(cluster, login) for login in chosen[:MAX_LISTED]]


def revoke(cluster: Cluster, caller: Caller, request: RevokeLogins) -> list[str]:
    by_id = {login.id: digest for digest, login in _chosen(cluster, caller, request).items()}
    ids = list(dict.fromkeys(by_id if request.ids is None else request.ids))
    if unknown := [id for id in ids if id not in by_id]:
        raise NotFound(f'there is no login "{unknown[0]}"', "`gridlite web tokens` lists them")
    for id in ids:
        del cluster.logins[by_id[id]]
    return ids


def _chosen(cluster: Cluster, caller: Caller, request: ListLogins) -> dict[str, Login]:
    user = request.user or caller.user
    if user != caller.user and not is_manager(cluster.config, caller):
        raise Denied(f'denied: "{caller.user}" must be manager for the logins of others')
    return {
        digest: login
        for digest, login in cluster.logins.items()
        if user in ("*", login.user) and login.expires_at > cluster.now
    }


def _row(cluster: Cluster, login: Login) -> LoginRow:
    return LoginRow(
        id=login.id,
        user=login.user,
        kind=login.kind,
        read_only=login.read_only,
        label=login.label,
        host=login.host,
        is_from_admin_host=login.host in cluster.config.admin_hosts,
        made_at=login.made_at,
        expires_at=login.expires_at,
    )
