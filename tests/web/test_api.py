"""The API of a private cluster, used as a script would use it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import GRIDLITE, on_both_spools, until
from web.serving import error_of, ok

HELD = {"command": ["true"], "cwd": ".", "options": "-h"}


def submit(api, **job):
    return ok(api.post("/jobs", json={"cwd": "."} | job))["id"]


def state_of(api, id):
    return ok(api.get(f"/jobs/{id}"))["job"]["state"]


def await_state(api, id, state):
    until(lambda: state_of(api, id) == state, f"job {id} to be {state}")


def listed(api, **query):
    return [job["id"] for job in ok(api.get("/jobs", params=query))["jobs"]]


def every_page(api, path, name, **query):
    items = []
    while True:
        page = ok(api.get(path, params=query))
        assert len(page[name]) <= query["limit"]
        items += page[name]
        if not page["next"]:
            return items
        query["cursor"] = page["next"]


def test_a_script_runs_with_its_directives_defaults_and_folder(cluster, api):
    (cluster.work / "sub").mkdir()
    (cluster.work / ".sge_request").write_text("-v FROM_HOME=yes")
    script = '#!/bin/sh\n#$ -N own -j y\necho "$PWD $FROM_HOME $GIVEN $1 é"\n'
    job = {"script": script, "cwd": "sub", "environment": {"GIVEN": "a,b"}, "arguments": ["x y"]}
    response = api.post("/jobs", json=job | {"options": "-sync y"})
    assert response.status_code == 201
    assert response.json() == {
        "id": 1,
        "is_repeat": False,
        "warnings": ["warning: -sync has no effect here"],
    }
    await_state(api, 1, "succeeded")
    output = ok(api.get("/jobs/1/output"))
    assert output["text"] == f"{cluster.work}/sub yes a,b x y é\n"
    assert (output["path"], output["is_over"]) == (f"{cluster.work}/sub/own.o1", True)
    assert ok(api.get("/jobs/1/output", params={"offset": output["next"]}))["text"] == ""
    assert ok(api.get("/history"))["tasks"] == cluster.json(GRIDLITE, "history")["tasks"]


def test_a_character_that_is_half_written_waits_for_its_other_half(cluster, api):
    script = r"printf 'a\303'; until [ -e released ]; do sleep 0.05; done; printf '\251\377'"
    id = submit(api, script=script)
    first = until(lambda: (part := ok(api.get(f"/jobs/{id}/output")))["text"] and part)
    assert (first["text"], first["next"]) == ("a", 1)
    cluster.release()
    await_state(api, id, "succeeded")
    assert ok(api.get(f"/jobs/{id}/output?offset=1"))["text"] == "é\ufffd"


def test_documents_are_those_of_the_commands(cluster, api):
    id = submit(api, **HELD)
    cluster.ok("qrsub", "-a", "209901010000", "-d", 60)
    cluster.ok(GRIDLITE, "maintenance", cluster.head, "--at", "+9d", "--for", "1h")
    assert [ok(api.get(f"/jobs/{id}"))["details"]] == cluster.json("qstat", "-j", id)["details"]
    for name, command in ("reservations", ["qrstat"]), ("maintenance", [GRIDLITE, "maintenance"]):
        assert ok(api.get(f"/{name}"))[name] == cluster.json(*command)[name] != []
    for name, command in ("hosts", ["qhost"]), ("queues", ["qstat", "-f"]):
        ours, theirs = ok(api.get(f"/{name}"))[name][-1], cluster.json(*command)[name][-1]
        assert ours.keys() <= theirs.keys() and ours["name"] == theirs["name"]
    assert ok(api.get(f"/jobs/{id}/why"))["lines"] == cluster.ok(GRIDLITE, "why", id).splitlines()


def test_hold_release_alter_and_delete(cluster, api):
    cluster.ok("qmod", "-d", "all.q")
    id = submit(api, command=["true"])
    for verb, state in ("hold", "held"), ("release", "waiting"):
        ok(api.post(f"/jobs/{id}/{verb}"))
        assert listed(api, state=state) == [id]
    ok(api.patch(f"/jobs/{id}", json={"options": "-N other -l h_rt=0:2:0"}))
    (job,) = ok(api.get("/jobs"))["jobs"]
    assert (job["name"], job["time_limit"]) == ("other", 120)
    for options in "", "-l nonesuch=1", "-u bob -N x", "'", "stray":
        assert error_of(api.patch(f"/jobs/{id}", json={"options": options})) == (400, "invalid")
    ok(api.delete(f"/jobs/{id}"))
    assert listed(api, state="deleted") == [id]
    assert (
        error_of(api.delete(f"/jobs/{id}")) == error_of(api.get("/jobs/99")) == (404, "not_found")
    )


def test_one_failure_does_not_stop_an_action_on_many(api):
    ids = [submit(api, **HELD) for _ in range(2)]
    asked = {"action": "delete", "jobs": [ids[0], 99, ids[1]]}
    results = ok(api.post("/jobs/actions", json=asked))["results"]
    assert [each["error"] for each in results] == [None, "not_found", None]
    assert listed(api, state="held") == []


def test_the_suggested_change_starts_the_job(cluster, api):
    cluster.blocker()
    id = submit(api, command=["true"], options="-pe smp 4")
    (remedy,) = ok(api.get(f"/jobs/{id}/why"))["remedies"]
    assert remedy["description"] == "3 of its 4 slots"
    slots = {"total": 4, "used": 1, "free": 3, "waiting": 4}
    until(lambda: ok(api.get("/cluster"))["slots"] == slots)
    ok(api.patch(f"/jobs/{id}", json={"options": remedy["options"]}))
    await_state(api, id, "succeeded")


def test_an_arrays_map_follows_its_retries(cluster, api):
    script = "[ -e mended ] || case $SGE_TASK_ID in 4|6) exit 2;; 10) exit 3;; esac"
    id = submit(api, script=script, options="-t 2-12:2")

    def groups():
        return {
            each["outcome"]: each["tasks"] for each in ok(api.get(f"/jobs/{id}/tasks"))["groups"]
        }

    await_state(api, id, "failed")
    done = [[2, 2, 2], [8, 8, 2], [12, 12, 2]]
    assert groups() == {"succeeded": done, "exit-2": [[4, 6, 2]], "exit-3": [[10, 10, 2]]}
    (cluster.work / "mended").touch()
    retried = ok(api.post(f"/jobs/{id}/retry", json={"only": ["exit-2"]}))
    assert retried["count"] == 2
    await_state(api, retried["id"], "succeeded")
    assert groups() == {"succeeded": [[2, 8, 2], [12, 12, 2]], "exit-3": [[10, 10, 2]]}
    assert ok(api.get(f"/jobs/{id}"))["retries"] == [retried["id"]]
    runs = every_page(api, "/history", "tasks", job=id, failed=True, limit=2)
    assert sorted(each["task"] for each in runs) == [4, 6, 10]


@pytest.mark.parametrize(
    ("options", "verdict", "reason"),
    [
        ("", "starts_now", ""),
        ("-pe smp 4", "waits", "slots"),
        ("-hold_jid 1", "waits", "-hold_jid"),
        ("-l arch=none", "never_runs", "arch"),
        ("-l nonesuch=1", "refused", "nonesuch"),
        ("-l h_rt=5h", "refused", "5:00:00"),
    ],
)
def test_a_check_submits_nothing(cluster, api, options, verdict, reason):
    cluster.blocker()
    checked = ok(api.post("/jobs/check", json={"script": f"#$ {options}\ntrue"}))
    assert checked["verdict"] == verdict
    assert reason in " ".join(checked["reasons"])
    assert listed(api) == [1]


def test_a_repeated_submit_makes_one_job_even_across_restarts(cluster, serve, server, api):
    def post(client, key="k", **job):
        return client.post("/jobs", json=HELD | job, headers={"Idempotency-Key": key})

    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda _: ok(post(api)), range(6)))
    assert sorted((each["id"], each["is_repeat"]) for each in replies)[:2] == [
        (1, False),
        (1, True),
    ]
    cluster.restart_master()
    other = serve(cluster).client(server.token())
    assert ok(post(other))["id"] == 1
    assert "another request" in post(other, name="changed").json()["error"]["message"]
    assert ok(post(other, key="new"))["id"] == 2
    assert listed(api) == [2, 1]


def test_verifiers_and_quotas_hold(cluster, api):
    verifier = '. "$SGE_ROOT/util/resources/jsv/jsv_include.sh"\njsv_on_start() { :; }\n'
    verifier += 'jsv_on_verify() { [ "$(jsv_get_param N)" = %s ] && jsv_reject "no %s" '
    verifier += "|| jsv_accept; }\njsv_main\n"
    client, server = (
        cluster.script(name, verifier % (name, name)) for name in ("client", "server")
    )
    (cluster.common / "sge_request").write_text(f"-jsv {client}")
    cluster.configure(jsv_url=server, max_u_jobs=1)
    for name in "client", "server":
        assert f"no {name}" in api.post("/jobs", json=HELD | {"name": name}).text
    submit(api, **HELD)
    assert error_of(api.post("/jobs", json=HELD)) == (429, "quota")


@on_both_spools
def test_a_new_server_finds_queued_and_ended_jobs_and_pages_them(cluster, serve):
    for number in range(130):
        spec = {"name": f"n{number % 7}", "command": "true", "binary": True}
        cluster.ask("submit", {"spec": spec, "hold": True})
    cluster.ok("qdel", *range(1, 121))
    server = serve(cluster)
    api = server.client(server.token())
    until(lambda: ok(api.get("/jobs"))["states"] == {"deleted": 120, "held": 10})
    for order in "asc", "desc":
        jobs = every_page(api, "/jobs", "jobs", sort="name", order=order, limit=17)
        expected = sorted(range(1, 131), key=lambda id: ((id - 1) % 7, id), reverse=order == "desc")
        assert [job["id"] for job in jobs] == expected
    assert listed(api, search="N3", state="held") == [130, 123]
    assert listed(api, search="128") == [128]
    assert listed(api, user="another") == []
    assert error_of(api.get("/jobs?cursor=abc")) == error_of(api.get("/hosts?cursor=kQE"))


def test_it_says_when_the_master_is_away_and_catches_up(cluster, api):
    running, held = cluster.blocker(), submit(api, **HELD)
    until(lambda: listed(api, state="running"))
    cluster.kill("master")
    until(lambda: not api.get("/cluster").is_success)
    for path in "/jobs", "/cluster", f"/jobs/{held}":
        assert error_of(api.get(path)) == (503, "unavailable")
    cluster.release()
    cluster.up()
    until(lambda: listed(api, state="succeeded") == [int(running)])
    assert listed(api, state="held") == [held]


def test_a_change_that_touches_no_job_shows_too(cluster, api):
    cluster.blocker()
    until(lambda: listed(api, state="running"))
    cluster.ok("qmod", "-sq", "all.q")
    until(lambda: listed(api, state="suspended"))


def test_use_is_sampled(cluster, api):
    id = cluster.blocker("-l", "m_mem_free=1G")
    (series,) = until(lambda: ok(api.get(f"/jobs/{id}/usage"))["series"])
    assert 0 < series["memory"][-1] < 1 << 30
    until(lambda: 1 in ok(api.get("/cluster/trend"))["slots"]["used"])
    host = ok(api.get(f"/hosts/{cluster.head}"))
    assert host["host"]["held_memory"] == host["jobs"][0]["job"]["memory"] == 1 << 30


def test_names_that_are_not_utf8_stay_json(cluster, api):
    id = cluster.submit("-h", "-v", b"A=\xff", "-b", "y", "echo", b"\xfe")
    assert ok(api.get(f"/jobs/{id}"))["details"]["arguments"] == ["\ufffd"]


def events_in(response):
    event = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            event[name] = json.loads(value) if name == "data" else value
        elif "event" in (done := event.copy()) and not event.clear():
            yield done


def test_events_come_as_they_happen(cluster, api):
    with api.stream("GET", "/events") as response:
        events = events_in(response)
        assert next(events)["event"] == "ready"
        cluster.blocker()
        assert next(e for e in events if e["data"]["state"] == "running")["data"]["id"] == 1
        cluster.release()
        end = next(each for each in events if each["event"] == "task")["data"]
        assert (end["job"], end["event"], end["exit_status"]) == (1, "ended", 0)


def test_events_resume_from_any_one_after_restarts(cluster, serve, server, api):
    def since(client, id):
        response = client.get("/events?seconds=0", headers={"Last-Event-ID": id} if id else {})
        return list(events_in(response))

    def ends(events):
        return [each for each in events if each["event"] == "task"]

    (start,) = since(api, None)
    cluster.submit("-t", "1-5", "-sync", "y", "-o", os.devnull, "-j", "y", "-b", "y", "true")
    cluster.restart_master()
    other = serve(cluster).client(server.token())
    events = since(other, start["id"])
    assert sorted(each["data"]["tasks"][0][0] for each in ends(events)) == [1, 2, 3, 4, 5]
    assert events[-1]["data"]["state"] == "succeeded"
    for at, event in enumerate(events[1:], 1):
        assert [each["data"] for each in since(other, event["id"])[1:]] == [
            each["data"] for each in events[at + 1 :]
        ]


def test_a_stream_ends_when_its_token_is_revoked(cluster, api):
    with api.stream("GET", "/events") as response:
        cluster.ok(GRIDLITE, "web", "revoke", "--all")
        assert list(events_in(response))[-1]["data"]["code"] == "unauthenticated"
