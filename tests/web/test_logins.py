"""Links and tokens, and the guards in front of every route."""

import re
import signal
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from harness import GRIDLITE, PATIENCE, is_alive, until
from web.serving import error_of, ok

UNKNOWN = 401, "unauthenticated"
DENIED = 403, "denied"


def redeem(server, link):
    return server.client().post("/login", json={"secret": link.strip().partition("#login=")[2]})


def test_a_link_works_once_and_is_no_token(cluster, server):
    for link in server.link, cluster.ok(GRIDLITE, "web", "login"):
        assert link.startswith("http://127.0.0.1:")
        assert error_of(server.client(link.strip().partition("=")[2]).get("/me")) == UNKNOWN
        client = server.client(ok(redeem(server, link))["token"])
        assert ok(client.get("/me"))["login"]["kind"] == "browser"
        assert error_of(redeem(server, link)) == UNKNOWN
        ok(client.post("/logout"))
        assert error_of(client.get("/me")) == UNKNOWN
    assert error_of(redeem(server, f"#login={server.token()}")) == UNKNOWN


def test_a_browsers_login_ends_with_the_users_own_server_but_a_token_lasts(cluster, serve, server):
    browser, token = ok(redeem(server, server.link))["token"], server.token()
    ok(server.client(token).get("/me"))
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert len(children) == 2
    server.stop()
    until(lambda: not any(is_alive(each.pid) for each in children))
    assert "no web server is known" in cluster.run(GRIDLITE, "web", "login").stderr
    again = serve(cluster)
    assert error_of(again.client(browser).get("/me")) == UNKNOWN
    ok(again.client(token).get("/me"))


def test_a_killed_server_leaves_no_process(server, api):
    ok(api.get("/me"))
    children = psutil.Process(server.process.pid).children(recursive=True)
    server.process.send_signal(signal.SIGKILL)
    until(lambda: not any(is_alive(each.pid) for each in children))


def test_a_killed_worker_is_replaced(server, api):
    ok(api.get("/me"))
    worker = psutil.Process(server.process.pid).children()[0].children()[0]
    worker.kill()
    until(lambda: not worker.is_running())
    ok(api.get("/me"))


def test_tokens_expire_are_listed_and_revoked_and_are_stored_hashed(cluster, server):
    brief, kept = server.token("--valid", "0.001"), server.token("--label", "ci", "--valid", "2d")
    assert error_of(server.client(brief).get("/jobs")) == UNKNOWN
    cluster.restart_master()
    client = server.client(kept)
    login = ok(client.get("/me"))["login"]
    assert (login["label"], round(login["expires_at"] - login["made_at"])) == ("ci", 2 * 86400)
    assert login in cluster.json(GRIDLITE, "web", "tokens")["tokens"]
    assert re.search(f"{login['id']} .* ci", cluster.ok(GRIDLITE, "web", "tokens"))
    files = [path for path in cluster.root.rglob("*") if path.is_file()]
    assert not [path for path in files if kept.encode() in path.read_bytes()]
    assert "no login" in cluster.run(GRIDLITE, "web", "revoke", "nonesuch").stderr
    cluster.ok(GRIDLITE, "web", "revoke", login["id"])
    assert error_of(client.get("/jobs")) == UNKNOWN


@pytest.mark.parametrize(
    ("headers", "is_taken"),
    [
        ({"Host": "localhost:9999"}, True),
        ({"Host": "[::1]:9999"}, True),
        ({"Host": "rebound.example:80"}, False),
        ({"Host": "127.0.0.1.rebound.example"}, False),
        ({"Origin": "http://other.example"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Sec-Fetch-Site": "same-origin"}, True),
    ],
)
def test_other_names_and_other_sites_are_refused(api, headers, is_taken):
    response = api.post("/jobs", json={"command": ["true"], "cwd": "."}, headers=headers)
    assert response.is_success if is_taken else error_of(response) == DENIED
    assert ok(api.get("/jobs"))["total"] == is_taken


def test_every_response_has_the_security_policy(server, api):
    for path in "/", "/static/app.js", "/static/../main.py", "/api/v1/jobs", "/api/v1/nonesuch":
        headers = api.get(server.url + path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["x-content-type-options"] == "nosniff"
    assert error_of(api.get(f"{server.url}/static/%2e%2e/main.py")) == (404, "not_found")


def test_bodies_are_bounded_and_bad_ones_are_named(server, api):
    too_large = 413, "too_large"
    assert error_of(server.client().post("/login", content=b"x" * 70_000)) == too_large
    assert error_of(api.post("/jobs", content=iter([b"x" * (1 << 20)] * 13))) == too_large
    assert ok(api.post("/jobs", json={"script": "#" * (8 << 20), "options": "-h"}))["id"] == 1
    as_json = {"Content-Type": "application/json"}
    for body, named in {
        b"{": "not JSON",
        b"[" * 100_000: "",
        b"\xff": "",
        b'{"scrip": "x"}': "scrip",
        b'{"script": "\\ud800"}': "script",
        b'{"command": ["a\\u0000"]}': "command",
        b"{}": "either script or command",
    }.items():
        response = api.post("/jobs", content=body, headers=as_json)
        assert error_of(response) == (400, "invalid")
        assert named in response.json()["error"]["message"]


def test_streams_are_bounded(server):
    request = "GET /api/v1/events HTTP/1.1\r\nHost: localhost\r\n"
    request += f"Authorization: Bearer {server.token()}\r\n\r\n"
    address = "127.0.0.1", urlsplit(server.url).port

    def opened():
        connection = socket.create_connection(address, PATIENCE)
        connection.sendall(request.encode())
        with connection.makefile("rb") as reply:
            return connection, next(line for line in reply if b"event: " in line or b"429" in line)

    streams = [opened() for _ in range(65)]
    assert [b"429" in line for _, line in streams] == [False] * 64 + [True]
    for connection, _ in streams:
        connection.close()
    until(lambda: b"ready" in opened()[1])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--cert x", "--cert goes with --site"),
        ("--site https://x", "--site is for a cluster with many users"),
        ("--site x", "is no address"),
        ("login --port 0", "--port does not go with"),
        ("tokens abc", '"abc" does not go with'),
        ("revoke", "name some logins"),
        ("login --valid 2y", "write 90m"),
    ],
)
def test_options_that_make_no_sense_are_refused(cluster, words, cause):
    result = cluster.run(GRIDLITE, "web", *words.split())
    assert result.returncode and cause in result.stderr


def test_a_port_in_use_and_a_master_that_is_down_are_named(cluster, server):
    port = urlsplit(server.url).port
    assert "Address already in use" in cluster.run(GRIDLITE, "web", "--port", port).stderr
    cluster.kill("master")
    assert "gridlite up" in cluster.run(GRIDLITE, "web", "--port", 0).stderr
    cluster.up()
