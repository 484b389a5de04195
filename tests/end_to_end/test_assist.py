"""why, wait, logs, retry, and --after-ok."""

import os
import pty
import shlex

import pytest

from harness import GRIDLITE, until

ODD_ONES_FAIL = (
    "echo $SGE_TASK_ID >> marks; echo no luck >&2; [ -e mended ] || exit $((SGE_TASK_ID % 2))"
)


def why(cluster, job):
    return cluster.ok(GRIDLITE, "why", job)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("-pe smp 4", "2 of its 4 slots"),
        ("-l licence=3", "licence=1 instead of 3"),
        ("-l arch=sparc", "no arch=sparc"),
        ("-pe smp 9 -l licence=2,h_rt=60", "2 of its 9 slots and no licence=2"),
    ],
)
def test_why_gives_a_command_that_starts_a_waiting_job(cluster, request_, words):
    cluster.add_complex("licence lic INT <= YES YES 0 0")
    cluster.ok("qconf", "-aattr", "exechost", "complex_values", "licence=3", "global")
    cluster.wait_state(cluster.blocker("-pe", "smp", 2, "-l", "licence=1,h_rt=3600"), "r")
    job = cluster.submit(*request_.split(), "-b", "y", "true")
    said = why(cluster, job)
    assert f"It could start now with {words}" in said
    cluster.ok(*shlex.split(next(line for line in said.splitlines() if "qalter" in line)))
    cluster.wait_gone(job)


def test_why_and_qstat_tell_of_a_reservation(cluster):
    cluster.wait_state(cluster.blocker("-l", "h_rt=3600"), "r")
    wide = cluster.submit("-pe", "smp", 4, "-b", "y", "true")
    until(lambda: "Expected start" in why(cluster, wide))
    assert "expected start:" in cluster.ok("qstat", "-j", wide)
    long = cluster.submit("-b", "y", "true")
    assert f"kept for job {wide}" in why(cluster, long)
    assert f"would delay the reservation of job {wide}" in cluster.ok("qstat", "-j", long)
    cluster.submit("-sync", "y", "-l", "h_rt=60", "-b", "y", "true")
    cluster.release()
    cluster.wait_empty()


def test_why_tells_how_a_job_ended(cluster):
    overran = cluster.submit(
        "-l", "h_rt=1", "-b", "y", r"printf 'last \033[2Jwords\n' >&2; sleep 60"
    )
    crashed = cluster.submit("-N", "crash", "-b", "y", "kill -SEGV $$")
    held, running = cluster.submit("-h", "-b", "y", "true"), cluster.blocker()
    assert f"`qrls {held}`" in why(cluster, held)
    cluster.wait_state(running, "r")
    cluster.ok("qdel", held, running)
    cluster.wait_empty()
    said = why(cluster, overran)
    assert f"passed its limit h_rt on host {cluster.head}" in said
    assert "of h_rt=00:00:01" in said and "| last ?[2Jwords" in said
    assert f"was killed by SIGSEGV on {cluster.head}" in why(cluster, "crash")
    assert why(cluster, crashed) == why(cluster, "crash")
    assert "deleted before it started" in why(cluster, held)
    assert "deleted while it ran" in why(cluster, running)
    assert cluster.run(GRIDLITE, "why", 99).returncode == 2


def test_conditions_hold_or_say_that_they_cannot(cluster):
    good, bad = (cluster.submit("-h", "-b", "y", command) for command in ("true", "false"))
    cases = [(flag, job) for flag in ("--after-ok", "--after-fail") for job in (good, bad)]
    early = [cluster.submit(*case, "-b", "y", "true") for case in cases]
    cluster.restart_master()
    cluster.ok("qrls", good, bad)
    cluster.wait_gone(good, bad)
    late = [cluster.submit(*case, "-b", "y", "true") for case in cases]
    for jobs in early, late:
        cluster.wait_gone(jobs[0], jobs[3])
        assert [cluster.states(job) for job in jobs[1:3]] == ["Eqw", "Eqw"]
        assert f"can no longer hold: job {bad} has failed" in cluster.ok("qstat", "-j", jobs[1])
        assert f"job {good} succeeded" in why(cluster, jobs[2])
    cluster.ok("qmod", "-cj", early[1])
    cluster.wait_gone(early[1])
    assert "no job" in cluster.run("qsub", "--after-ok", 999, "-b", "y", "true").stderr


def test_retry_runs_only_the_failed_tasks(cluster):
    job = cluster.submit("-t", "1-5", "-l", "h_rt=60", "-b", "y", ODD_ONES_FAIL)
    result = cluster.run(GRIDLITE, "wait", job)
    assert result.returncode == 1 and "3 of 5 tasks failed" in result.stdout
    assert "Failed: 1,3,5." in why(cluster, job)
    (cluster.work / "marks").unlink()
    (cluster.work / "mended").touch()
    cluster.restart_master()
    again = cluster.ok(GRIDLITE, "retry", job, "-terse", "-l", "h_vmem=1G").strip()
    assert cluster.ok(GRIDLITE, "wait", again) == ""
    assert sorted(cluster.read("marks").split()) == ["1", "3", "5"]
    assert cluster.records(again)[0]["category"] == "-l h_rt=60,h_vmem=1G"
    assert "no task of job" in cluster.run(GRIDLITE, "retry", again).stderr


def test_wait_has_a_status_for_each_outcome_and_a_bar_on_a_terminal(cluster):
    running = cluster.blocker("-t", "1-3")
    stuck = cluster.submit("-o", "/nowhere/out", "-b", "y", "true")
    assert cluster.run(GRIDLITE, "wait", "block", "--timeout", "0.1").returncode == 124
    assert cluster.run(GRIDLITE, "wait", stuck).returncode == 3
    assert cluster.run(GRIDLITE, "wait", "nameless").returncode == 2
    ours, terminal = pty.openpty()
    waiting = cluster.popen(GRIDLITE, "wait", running, stderr=terminal, env={"TERM": "xterm"})
    shown = b""
    while b"0/3" not in shown:
        shown += os.read(ours, 4096)
    cluster.release()
    while b"3/3" not in shown:
        shown += os.read(ours, 4096)
    assert waiting.wait() == 0
    os.close(ours)
    os.close(terminal)


def test_logs_follows_a_job_from_before_its_start_to_its_end(pair):
    script = "echo one; until [ -e released ]; do sleep 0.05; done; seq 200000; echo bad >&2"
    job = pair.submit("-h", "-l", "h=local2", "-o", "$JOB_NAME.$HOSTNAME", "-b", "y", script)
    assert "has not started" in pair.run(GRIDLITE, "logs", job).stderr
    following = pair.popen(GRIDLITE, "logs", "-f", job)
    pair.ok("qrls", job)
    assert following.stdout.readline() == "one\n"
    pair.release()
    rest = "".join(f"{number + 1}\n" for number in range(200_000))
    assert following.communicate() == (rest, "bad\n") and following.returncode == 0
    assert pair.ok(GRIDLITE, "logs", "--stderr", job) == "bad\n"
    merged = pair.submit("-sync", "y", "-j", "y", "-b", "y", "echo a; echo b >&2")
    assert pair.run(GRIDLITE, "logs", merged).stdout == "a\nb\n"
