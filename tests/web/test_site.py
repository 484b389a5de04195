"""A server for many users: every role against every route, TLS, and a sign-on proxy."""

import datetime
import os
import pwd
import re
import ssl
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import GRIDLITE, SharedCluster, free_port, needs_other_users, until
from web.serving import error_of, ok

# Every system has these accounts. Only the first is no system account by its uid.
OWNER, OTHER, OPERATOR, MANAGER, LOCKED = "nobody", "daemon", "bin", "mail", "sys"
SERVER = "lp"


def can_hide_accounts():
    return not os.getuid() and not subprocess.run(["unshare", "--mount", "true"]).returncode


pytestmark = [
    needs_other_users,
    pytest.mark.skipif(not can_hide_accounts(), reason="needs a mount namespace"),
]


@pytest.fixture
def site(make_cluster):
    cluster = make_cluster(SharedCluster, hosts=1)
    cluster.allow_root_jobs()
    cluster.ok("qconf", "-ao", OPERATOR)
    cluster.ok("qconf", "-am", MANAGER)
    return cluster


@pytest.fixture
def serve_site(site, serve):
    """The server alone sees these accounts with a shell and a home."""
    lines = [
        f"{name}:x:{uid}:{gid}::{site.work}:/bin/{'false' if name == LOCKED else 'sh'}\n"
        for name, _, uid, gid, *_ in pwd.getpwall()
    ]
    (site.folder / "passwd").write_text("".join(lines))
    script = f'mount --bind {site.folder}/passwd /etc/passwd && exec "$@"'
    prefix = "unshare", "--mount", "sh", "-c", script, "sh"

    def start(*flags):
        if not flags:
            flags = "--site", f"http://127.0.0.1:{(port := free_port())}", "--port", port
        return serve(site, *flags, "--run-as", SERVER, prefix=prefix)

    return start


ALL = {"owner", "other", "operator", "manager", "read-only"}
WRITERS = ALL - {"read-only"}
STAFF = {"operator", "manager"}
NEW_JOB = {"command": ["true"], "options": "-h"}
# By route: who may use it, and the body. {id} is a job of the owner's that has failed in part.
ROUTES = {
    **{
        f"GET {path}": (ALL, None)
        for path in (
            *("/jobs", "/jobs/{id}", "/jobs/{id}/why", "/jobs/{id}/tasks", "/jobs/{id}/usage"),
            *("/history", "/cluster", "/cluster/trend", "/hosts", "/hosts/{name}", "/queues"),
            *("/reservations", "/maintenance", "/reports/usage", "/reports/shares", "/events"),
            *("/me", "/tokens"),
        )
    },
    "GET /jobs/{id}/output": ({"owner", "manager", "read-only"}, None),
    "GET /jobs/{id}/script": ({"owner", "manager", "read-only"}, None),
    "POST /jobs": (WRITERS, NEW_JOB),
    "POST /jobs/check": (WRITERS, NEW_JOB),
    "POST /jobs/actions": ({"owner", *STAFF}, {"action": "hold", "jobs": [1]}),
    "POST /jobs/{id}/hold": ({"owner", *STAFF}, None),
    "POST /jobs/{id}/release": ({"owner", *STAFF}, None),
    "POST /jobs/{id}/clear": ({"owner", *STAFF}, None),
    "PATCH /jobs/{id}": ({"owner", *STAFF}, {"options": "-N other"}),
    "POST /jobs/{id}/retry": ({"owner"}, None),
    "DELETE /jobs/{id}": ({"owner", *STAFF}, None),
    "POST /hosts/{name}/{action}": (STAFF, None),
    "POST /queues/{name}/{action}": (STAFF, None),
    # Of a token of the owner's.
    "DELETE /tokens/{id}": ({"owner"}, None),
    "POST /logout": (ALL, None),
}


def test_every_role_against_every_route(site, serve_site):
    server = serve_site()
    users = {"owner": OWNER, "other": OTHER, "operator": OPERATOR, "manager": MANAGER}
    clients = {role: server.client(server.token(user=name)) for role, name in users.items()}
    clients["read-only"] = server.client(server.token("--read-only", user=OWNER))
    clients |= {"stranger": server.client(), "forger": server.client("glw_" + "0" * 48)}
    paths = ok(server.client().get("/openapi.json"))["paths"]
    known = {
        f"{verb.upper()} {path.removeprefix('/api/v1')}" for path in paths for verb in paths[path]
    }
    assert known == {*ROUTES, "POST /login"}

    site.ok("qconf", "-mattr", "queue", "slots", 1, "all.q@node1")
    script = "[ $SGE_TASK_ID = 1 ] && exit 2; until [ -e released ]; do sleep 0.05; done"
    ok(clients["owner"].post("/jobs", json={"script": script, "options": "-t 1-9", "cwd": "."}))
    until(lambda: ok(clients["owner"].get("/jobs/1"))["job"]["tasks"]["failed"])
    assert (site.work / "script.o1.1").owner() == OWNER
    spare = ok(server.client(server.token(user=OWNER)).get("/me"))["login"]["id"]

    for route, (allowed, body) in ROUTES.items():
        method, path = route.split()
        name, action = ("all.q", "clear") if "queues" in path else ("node1", "undrain")
        path = path.format(id=spare if "tokens" in path else 1, name=name, action=action)
        for task, role in enumerate(sorted(clients, key=lambda role: role in allowed), 3):
            query = {"/events": {"seconds": 0}, "/jobs/1": {"tasks": task}}.get(path)
            response = clients[role].request(method, path, json=body, params=query)
            is_done = response.is_success and '"error":"denied"' not in response.text
            assert is_done == (role in allowed), (route, role, response.text)
            if not response.is_success:
                expected = 401 if role not in ALL else 404 if "tokens" in path else 403
                assert response.status_code == expected or role == "read-only", (route, role)


def test_only_the_spawner_stays_root_and_only_owners_see_secrets(site, serve_site):
    server = serve_site()
    owner, other = (server.client(server.token(user=name)) for name in (OWNER, OTHER))
    ok(owner.post("/jobs", json=NEW_JOB | {"environment": {"A": "secret"}}))
    assert ["secret" in each.get("/jobs/1").text for each in (owner, other)] == [True, False]
    front = psutil.Process(server.process.pid)
    assert (front.username(), front.gids().saved != 0) == (SERVER, True)
    family = sorted(each.username() for each in front.children(recursive=True))
    assert family == sorted(["root", OWNER, OTHER])
    (site.work / "closed").mkdir(0o700)
    assert "Permission denied" in owner.post("/jobs", json=NEW_JOB | {"cwd": "closed"}).text


def test_accounts_that_could_not_log_in_here_are_refused(site, serve_site):
    server = serve_site()

    def me(user, **options):
        return server.client(server.token(user=user, **options)).get("/me")

    assert "may not log in" in me(LOCKED).text
    assert ok(me(OWNER, env=site.on("node1")))["user"] == OWNER
    assert "system account" in me(OTHER, env=site.on("node1")).text
    assert "no admin host" in me(MANAGER, env=site.on("node1")).text
    assert ok(me(MANAGER))["role"] == "manager"


def test_a_users_own_server_is_for_nobody_else(site, serve):
    server = serve(site, user=OWNER)
    assert ok(server.client(server.token(user=OWNER)).get("/me"))["user"] == OWNER
    for path in "/me", "/jobs":
        assert error_of(server.client(server.token(user=OTHER)).get(path)) == (403, "denied")
    refused = site.run(GRIDLITE, "web", "--site", "https://x", user=OWNER)
    assert "needs root" in refused.stderr


def write_certificate(path):
    key, name = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=localhost"),
    )
    now, hour = datetime.datetime.now(datetime.UTC), datetime.timedelta(hours=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.touch(0o600)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + secret)


def test_tls_and_the_link_of_a_site(site, serve_site):
    url, pem = f"https://localhost:{free_port()}", site.folder / "web.pem"
    assert "--cert" in site.run(GRIDLITE, "web", "--site", url).stderr
    flags = "--site", url, "--cert", pem, "--listen", "127.0.0.1"
    assert "cannot use" in site.run(GRIDLITE, "web", *flags).stderr
    write_certificate(pem)
    server = serve_site(*flags)
    site.configure(qmaster_params=f"WEB_URL={url}/")
    link = site.ok(GRIDLITE, "web", "login", user=OWNER, env=site.on("node1")).strip()
    assert re.fullmatch(f"{url}/#login=\\w+", link)
    client = server.client(verify=ssl.create_default_context(cafile=pem))
    assert (
        ok(client.post("/login", json={"secret": link.partition("=")[2]}))["login"]["user"] == OWNER
    )


def test_behind_a_sign_on_proxy(site, serve_site):
    path = str(site.folder / "run/http")
    flags = "--proxy", OTHER, "--socket", path, "--user-header", "X-Remote-User"
    server = serve_site("--site", "https://portal.example/grid", *flags)
    assert (Path(path).owner(), Path(path).stat().st_mode & 0o777) == (OTHER, 0o600)
    assert not psutil.Process(server.process.pid).net_connections()
    base = "http://portal.example/api/v1"
    proxy = server.client(transport=httpx.HTTPTransport(uds=path), base_url=base)
    named = {"X-Remote-User": OWNER}
    assert ok(proxy.get("/me", headers=named))["user"] == OWNER
    assert error_of(proxy.get("/me"))[0] == 401
    assert error_of(proxy.get("/me", headers=[*named.items()] * 2))[0] == 401
    for name in "root", MANAGER, "nonesuch":
        assert error_of(proxy.get("/jobs", headers={"X-Remote-User": name}))[0] == 403
    assert error_of(proxy.post("/jobs", json=NEW_JOB, headers=named))[0] == 403
    from_page = named | {"X-Requested-With": "x", "Origin": "https://portal.example"}
    ok(proxy.post("/jobs", json=NEW_JOB, headers=from_page))
    assert site.json("qstat", "-u", "*")["jobs"][0]["owner"] == OWNER
    by_token = {"Authorization": f"Bearer {server.token(user=MANAGER)}"}
    assert ok(proxy.get("/me", headers=by_token))["role"] == "manager"
