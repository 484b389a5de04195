"""Every role against every action. Whoever an action's row does not name must be denied it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pytest

import internals
from access.scene import ALL_JOBS, ROOT, SECRET, SPEC, Scene, edit

# alice owns the jobs. office and vault are admin hosts; vault and node2 are no submit hosts.
OWNER = {"alice@login", "alice@office"}
MANAGERS = {"mona@office", "root@office", "mona@vault"}
OPERATORS = MANAGERS | {"olga@office"}
QUEUE_OWNER = {"quinn@login"}
OTHER_USERS = {"bob@login", "bob@office"}
# Root on any host can claim to be anybody, so rank counts for nothing there.
OFF_ADMIN_HOSTS = {"olga@login", "mona@login", "root@login", "root@node1"}
SUBMITTERS = OWNER | OPERATORS | QUEUE_OWNER | OTHER_USERS | OFF_ADMIN_HOSTS
EVERYBODY = SUBMITTERS | {"alice@node2", "mona@node2", "root@node2"}
# Not even a manager may make these requests from elsewhere.
OF_SUBMIT_HOSTS = {
    "submit",
    "resubmit",
    "retry",
    "delete",
    "alter",
    "reserve",
    "delete_reservations",
    "enter",
    "submit_once",
    "new_login",
}

DENIAL = re.compile(
    "must be (manager|operator)|requires? operator|no admin host|neither submit nor admin host"
    "|not a submit host|not yours|job of yours|no permission to modify|necessary privileges"
)


class Action(NamedTuple):
    kind: str
    allowed: set[str]
    # The request, or what makes it from the Scene, along with whatever it is about.
    body: dict | Callable = {}  # noqa: RUF012
    # A refusal that only those who are allowed get as far as.
    refusal: str = ""


def about(job, **fields):
    return lambda scene: {"job": job(scene)} | fields


def selecting(job, **fields):
    return lambda scene: {"jobs": [[str(job(scene)), None]]} | fields


def qmod(verb, target, allowed, **fields):
    return Action(
        "modify", allowed, lambda s: {"verb": verb, "targets": [[str(target(s)), None]]} | fields
    )


def qalter(allowed, **fields):
    return Action("alter", allowed, selecting(Scene.waiting, **fields))


def queue_after(*verbs):
    return lambda scene: scene.queue(*verbs)


def same_config(scene):
    keys = internals.KEY_ATTRIBUTES
    return {
        "objects": {
            kind: {
                name: {attribute: text for attribute, text, _ in rows if attribute != keys[kind]}
                for name, rows in named.items()
            }
            for kind, named in scene.as_root("whole_config").items()
        }
    }


def adding(kind, name, **attributes):
    def body(scene):
        scene.cluster.relay(ROOT, "edit_config", edit("delete", kind, name))
        return edit("add", kind, name, objects=[attributes])

    return body


def roots_reservation(scene):
    scene.as_root("delete_reservations", {"owners": ["*"]})
    return {"names": [str(scene.as_root("reserve", {"start": 1 << 32, "duration": 9})["id"])]}


def ping(scene):
    return {"host": "127.0.0.1", "port": scene.cluster.port}


def no_pool(scene):
    scene.cluster.relay(ROOT, "change_pool", {"name": "pool", "verb": "remove"})
    return {"settings": ["pool", "command", 1, 0]}


def of_pool(**fields):
    return lambda scene: scene.as_root("add_pool", no_pool(scene)) and fields


def login(kind):
    return lambda scene: {
        "secret": scene.cluster.demand("bob@login", "new_login", {"kind": kind, "seconds": 60})[
            "secret"
        ]
    }


def control(verb, *targets):
    return Action("daemon_control", MANAGERS, {"verb": verb, "targets": list(targets)})


WHAT_A_JOB_RUNS = {
    "arguments": ["x"],
    "environment": b"A=b\0",
    "cwd": "/tmp",
    **{name: [["", "/tmp/x"]] for name in ("shells", "stdin", "stdout", "stderr")},
}
NEW_OBJECTS = {
    **dict.fromkeys(["queue", "pe", "project", "user", "calendar", "ckpt"], "new"),
    **dict.fromkeys(["exechost", "adminhost", "submithost", "conf"], "newhost"),
    **dict.fromkeys(["manager", "operator"], "newuser"),
    "hostgroup": "@new",
}
MAINTENANCE = {"hosts": ["node1"], "start": 1 << 32}
QUEUE_STAFF = OPERATORS | QUEUE_OWNER

ACTIONS = {
    "qsub": Action("submit", SUBMITTERS, {"spec": SPEC}),
    "qsub -p 1": Action("submit", OPERATORS, {"spec": SPEC | {"priority": 1}}),
    "qsub -ot 1": Action("submit", OPERATORS, {"spec": SPEC | {"override_tickets": 1}}),
    "qresub": Action("resubmit", OWNER | MANAGERS, selecting(Scene.waiting)),
    "qresub -h o": Action("resubmit", MANAGERS, selecting(Scene.waiting, hold="o")),
    "gridlite retry": Action("retry", OWNER, about(Scene.failed)),
    "qdel, waiting": Action("delete", OWNER | OPERATORS, selecting(Scene.waiting)),
    "qdel, running": Action("delete", OWNER | OPERATORS, selecting(Scene.running)),
    "qdel -f": Action("delete", OWNER | OPERATORS, selecting(Scene.running, force=True)),
    "qdel -u": Action("delete", OWNER | OPERATORS, lambda s: s.waiting() and {"users": ["alice"]}),
    **{
        f"{command} -h {letter}": qalter(allowed, **{field: letter})
        for command, field in (("qhold", "hold"), ("qrls", "release"))
        for letter, allowed in (("u", OWNER | OPERATORS), ("o", OPERATORS), ("s", MANAGERS))
    },
    "qalter -N": qalter(OWNER | OPERATORS, changes={"name": "new"}),
    "qalter -p -1": qalter(OWNER | OPERATORS, changes={"priority": -1}),
    "qalter -p 1": qalter(OPERATORS, changes={"priority": 1}),
    "qalter -ot": qalter(OPERATORS, changes={"override_tickets": 1}),
    **{
        f"qalter of {name}": qalter(OWNER | MANAGERS, changes={name: value})
        for name, value in WHAT_A_JOB_RUNS.items()
    },
    "qmod -sj": qmod("suspend", Scene.running, OWNER | OPERATORS, of_jobs=True),
    "qmod -usj": qmod("unsuspend", Scene.suspended, OWNER | OPERATORS, of_jobs=True),
    "qmod -rj": qmod("reschedule", Scene.running, OWNER | OPERATORS, of_jobs=True),
    "qmod -cj": qmod("clear", Scene.in_error, OWNER | OPERATORS, of_jobs=True),
    "qmod -d": qmod("disable", queue_after(), QUEUE_STAFF),
    "qmod -e": qmod("enable", queue_after("disable"), QUEUE_STAFF),
    "qmod -sq": qmod("suspend", queue_after(), QUEUE_STAFF, of_queues=True),
    "qmod -usq": qmod("unsuspend", queue_after("suspend"), QUEUE_STAFF, of_queues=True),
    "qmod -rq": qmod("reschedule", lambda s: s.running() and "all.q", QUEUE_STAFF, of_queues=True),
    "qmod -cq": qmod("clear", queue_after(), QUEUE_STAFF, of_queues=True),
    "qrsh's credential": Action("await_start", OWNER, about(Scene.interactive)),
    "gridlite exec": Action("enter", OWNER, about(Scene.running), "host node1 runs a release"),
    "gridlite history": Action("list_history", SUBMITTERS, about(Scene.failed)),
    "following retries": Action("list_retries", SUBMITTERS, about(Scene.failed)),
    "a job's script": Action("read_script", OWNER | MANAGERS, about(Scene.failed)),
    "gridlite logs, running": Action("read_output", OWNER | MANAGERS, about(Scene.running)),
    "gridlite logs, ended": Action("read_output", OWNER | MANAGERS, about(Scene.failed)),
    "gridlite wait": Action("wait", SUBMITTERS, about(Scene.failed)),
    "following jobs": Action("follow", SUBMITTERS, {"owners": ["alice"]}),
    "counting tasks": Action("count_tasks", SUBMITTERS, about(Scene.waiting)),
    "gridlite why": Action("explain_job", SUBMITTERS, about(Scene.waiting)),
    "qstat": Action("list_jobs", SUBMITTERS, ALL_JOBS),
    "qstat -j JOB": Action("describe_jobs", SUBMITTERS, {"jobs": ["*"]}),
    "qstat -j": Action("list_obstacles", SUBMITTERS),
    "qstat -f": Action("list_queues", SUBMITTERS),
    "DRMAA's listing": Action("list_tasks", SUBMITTERS),
    "qhost": Action("list_hosts", SUBMITTERS),
    "qquota": Action("list_quotas", SUBMITTERS),
    "qrsub": Action("reserve", OPERATORS, {"start": 1 << 32, "duration": 9, "only_verify": True}),
    "qrdel": Action(
        "delete_reservations", OPERATORS | {"root@login", "root@node1"}, roots_reservation
    ),
    "qrstat": Action("list_reservations", SUBMITTERS),
    "planning maintenance": Action("plan_maintenance", OPERATORS, MAINTENANCE | {"dry_run": True}),
    "calling it off": Action(
        "cancel_maintenance",
        OPERATORS,
        lambda scene: {
            "id": scene.as_root("plan_maintenance", MAINTENANCE | {"end": 1 + (1 << 32)})["id"]
        },
    ),
    "listing it": Action("list_maintenance", SUBMITTERS),
    "submitting with a key": Action(
        "submit_once", SUBMITTERS, {"submit": {"spec": SPEC}, "key": "k", "digest": "d"}
    ),
    "a job in brief": Action("summarise_job", SUBMITTERS, about(Scene.failed)),
    "the jobs on a host": Action("list_jobs_on_host", SUBMITTERS, {"host": "node1"}),
    **{
        f"the page's {kind}": Action(kind, SUBMITTERS)
        for kind in (
            *("summarise_jobs", "list_job_changes", "list_ended_jobs", "list_usage"),
            *("list_capacity", "list_shares", "who_am_i"),
        )
    },
    "gridlite web login": Action("new_login", SUBMITTERS, {"kind": "token", "seconds": 60}),
    "using a link": Action("redeem_link", SUBMITTERS, login("link")),
    "checking a token": Action("check_login", SUBMITTERS, login("token")),
    "listing alice's logins": Action("list_logins", OWNER | MANAGERS, {"user": "alice"}),
    "listing all logins": Action("list_logins", MANAGERS, {"user": "*"}),
    "revoking alice's logins": Action(
        "revoke_logins", OWNER | MANAGERS, {"user": "alice", "ids": None}
    ),
    "qacct": Action("list_accounting", EVERYBODY),
    "gridlite status": Action("status", EVERYBODY),
    "qping": Action("ping", EVERYBODY, ping),
    "qconf -sql": Action("show_config", SUBMITTERS, {"view": "names"}),
    "reading the configuration": Action("whole_config", SUBMITTERS),
    "adding a userset": Action("edit_config", OPERATORS, adding("userset", "new", type="ACL")),
    "adding a rqs": Action("edit_config", MANAGERS, adding("rqs", "new", limit="to slots=9")),
    **{
        f"adding a {kind}": Action("edit_config", MANAGERS, adding(kind, name))
        for kind, name in NEW_OBJECTS.items()
    },
    "qconf -cq": control("clean_queue", "all.q"),
    "qconf -ke": control("stop_execd", "node1"),
    "qconf -kej": control("stop_execd_and_jobs", "node1"),
    "qconf -clearusage": control("clear_usage"),
    "qconf -km": control("stop_master"),
    "gridlite token": Action("new_token", MANAGERS, {"seconds": 60}),
    "enrolling a host": Action(
        "enrol", MANAGERS, {"host": "spare", "public_key": b"k" * 32, "slots": None}
    ),
    "gridlite standby": Action("add_standby", MANAGERS, {"port": 6444}, "a standby needs"),
    "gridlite scale add": Action("add_pool", MANAGERS, no_pool),
    "gridlite scale pause": Action("change_pool", MANAGERS, of_pool(name="pool", verb="pause")),
    "gridlite scale list": Action("list_pools", SUBMITTERS),
    "the scaler's survey": Action("survey_pools", MANAGERS),
    "starting hosts": Action("start_hosts", MANAGERS, of_pool(pool="pool", count=1)),
    "stopping hosts": Action("update_hosts", MANAGERS, {"updates": [["node1", "gone"]]}),
    "gridlite backup": Action("backup", MANAGERS),
    "gridlite doctor": Action("examine_host", MANAGERS, {"host": "node2"}),
    "planning a configuration": Action("plan_config", MANAGERS, same_config),
    "replacing the configuration": Action("replace_config", MANAGERS, same_config),
    "importing accounting": Action("import_accounting", MANAGERS, {"source": "file"}),
}


def objection(kind, answer):
    """The words of a refusal, whether it is of the whole request or of one of its jobs."""
    outcome, reply = answer
    if outcome == "error":
        return reply[1]
    if kind == "delete_reservations" and reply["results"][0][0] == "denied":
        return "you do not have the necessary privileges"
    if kind in TODAYS_NAMES.values():
        reply = internals.in_words(reply)
    if kind in (*TODAYS_NAMES, *TODAYS_NAMES.values()):
        assert reply
        return "\n".join(text for text, status in reply if status > 0)
    return ""


# The first release's commands call these methods by other names, and the same rules must hold.
TODAYS_NAMES = {
    "delete": "delete_jobs",
    "alter": "alter_jobs",
    "resubmit": "resubmit_jobs",
    "modify": "qmod",
    "daemon_control": "control_daemons",
}
OF_SUBMIT_HOSTS |= {TODAYS_NAMES[kind] for kind in OF_SUBMIT_HOSTS & TODAYS_NAMES.keys()}
ACTIONS |= {
    f"{name}, today": action._replace(kind=TODAYS_NAMES[action.kind])
    for name, action in ACTIONS.items()
    if action.kind in TODAYS_NAMES
}


@pytest.mark.parametrize("name", ACTIONS)
def test_who_may(scene, name):
    kind, allowed, body, refusal = ACTIONS[name]
    allowed = allowed - {"mona@vault"} if kind in OF_SUBMIT_HOSTS else allowed

    def prepared():
        made = body(scene) if callable(body) else body
        scene.cluster.settle()
        return made

    request, before = prepared(), scene.state()
    for who in sorted(EVERYBODY - allowed):
        words = objection(kind, scene.cluster.relay(who, kind, request))
        assert DENIAL.search(words), f"{who} was not denied: {words}"
    assert scene.state() == before
    for who in sorted(allowed):
        words = objection(kind, scene.cluster.relay(who, kind, request))
        assert words.startswith(refusal) if refusal else not words, (who, words)
        if request.get("verb") == "stop_master":
            scene.cluster.restart()
            scene.connect()
        elif callable(body):
            request = prepared()


def test_who_may_make_each_edit_of_each_kind(scene):
    """The edits name no object, so whoever is allowed changes nothing."""
    verbs = {"add", "modify", "replace", "delete", "purge", "enroll", "expel", "probe"}
    ranks = {"bob@office", "olga@office", "mona@office", "root@node1"}
    for kind in sorted(internals.CONFIG_KINDS):
        for verb in sorted(verbs | internals.ATTRIBUTE_VERBS):
            request = edit(verb, kind)
            answers = {who: scene.cluster.relay(who, "edit_config", request) for who in ranks}
            allowed = {who for who in answers if not DENIAL.search(objection("", answers[who]))}
            assert allowed == ranks & (OPERATORS if kind == "userset" else MANAGERS), request


def test_every_request_and_every_verb_has_a_row(scene):
    assert {action.kind for action in ACTIONS.values()} == set(internals.REQUESTS)
    for kind in "modify", "daemon_control":
        bodies = [action.body for action in ACTIONS.values() if action.kind == kind]
        verbs = {(body(scene) if callable(body) else body)["verb"] for body in bodies}
        assert verbs == internals.verbs_of(kind)


def test_only_its_owner_and_managers_see_a_jobs_secrets(scene):
    job = scene.waiting()
    questions = {
        "describe_jobs": {"jobs": [str(job)]},
        "list_jobs": ALL_JOBS,
        "list_tasks": {"jobs": [job]},
        "explain_job": {"job": job},
        "summarise_job": {"job": job},
        "summarise_jobs": {},
    }
    told = {
        who
        for who in EVERYBODY
        for question in questions.items()
        if SECRET in repr(scene.cluster.relay(who, *question))
    }
    assert told == OWNER | MANAGERS


def test_only_operators_free_the_slots_of_a_host_that_is_up(scene):
    for who in OWNER | OPERATORS - {"mona@vault"}:
        ((words, _),) = scene.cluster.demand(who, "delete", ACTIONS["qdel -f"].body(scene))
        assert ("forced" in words) == (who in OPERATORS), who


def test_only_its_owner_and_managers_force_a_job_to_run_again(scene):
    for who in OWNER | OPERATORS:
        targets = [[str(scene.submit(rerun=False)), None]]
        request = {"verb": "reschedule", "targets": targets, "force": True}
        ((_, status),) = scene.cluster.demand(who, "modify", request)
        assert (status == 0) == (who in OWNER | MANAGERS), who


def test_each_run_has_a_credential_of_its_own(scene):
    asked = [{"job": scene.interactive()} for _ in range(2)]
    starts = [scene.cluster.demand("alice@login", "await_start", each) for each in asked]
    assert len({start["credential"] for start in starts}) == 2
    batch = scene.cluster.relay("alice@login", "await_start", {"job": scene.running()})
    assert DENIAL.search(objection("", batch))


def test_a_login_gains_no_rank_by_being_used_on_another_host(scene):
    def outcome(maker, web_server):
        made = scene.cluster.demand(maker, "new_login", {"kind": "token", "seconds": 60})
        return scene.cluster.relay(web_server, "check_login", {"secret": made["secret"]})[0]

    for maker in OFF_ADMIN_HOSTS:
        assert (outcome(maker, "bob@office"), outcome(maker, "bob@login")) == ("error", "ok")
    for maker in "mona@office", "alice@login":
        assert outcome(maker, "bob@office") == "ok"
