"""Pools with real daemons. A script starts each host on this machine."""

import os
import signal

import psutil
import pytest

from gridlite.system.pool_files import Ticket
from harness import GRIDLITE, SharedCluster, is_alive, needs_other_users, until
from pooled import Head, hosts_of

START = """cd {work}
[ ! -e broken ] || {{ echo "quota exceeded for $(cat)" >&2; exit 3; }}
echo "$1" >> started
cat > "$1.ticket"
while [ -e slow ]; do sleep 0.05; done
TMPDIR={tmp} setsid {gridlite} scale host < "$1.ticket" > "$1.log" 2>&1 &
echo $! > "$1.pid"
"""
STOP = """cd {work}
[ ! -e stuck ] || {{ echo "the API is down" >&2; exit 1; }}
if [ -e "$1.pid" ]; then
    kill "$(cat "$1.pid")" 2> /dev/null
    while ls -d {tmp}/gridlite-"$1"-* 2> /dev/null; do sleep 0.05; done
fi
echo "$1" >> stopped
"""


def add_pool(cluster, *flags):
    places = {"work": cluster.work, "tmp": cluster.tmp, "gridlite": GRIDLITE}
    scripts = [cluster.script(n, t.format(**places)) for n, t in (("start", START), ("stop", STOP))]
    usual = "--slots", 2, "--max-hosts", 2, "--idle", "1s", "--head", "127.0.0.1"
    return cluster.ok(GRIDLITE, "scale", "add", "own", "--command", *scripts, *usual, *flags)


@pytest.fixture
def head(make_cluster):
    return make_cluster(Head)


def lines_of(cluster, name):
    path = cluster.work / name
    return sorted(path.read_text().split()) if path.exists() else []


def await_nothing_left(cluster):
    until(lambda: not hosts_of(cluster), "the hosts to go")
    assert set(lines_of(cluster, "started")) <= set(lines_of(cluster, "stopped"))
    assert not list(cluster.tmp.glob("gridlite-*"))
    assert "own-" not in cluster.ok("qhost") + cluster.ok("qconf", "-ss")


def scaler_pid(cluster):
    return int((cluster.host_dir(cluster.head) / "scaler/scaler.pid").read_text())


def test_from_no_hosts_and_back(head):
    assert "0 hosts" in head.ok(GRIDLITE, "up")
    head.add_complex("fast fast BOOL == YES NO 0 0")
    add_pool(head, "--memory", "1G", "--complex", "fast=true")
    held = head.submit("-h", "-b", "y", "true")
    assert (
        "no suitable queues"
        in head.run("qsub", "-w", "e", "-l", "m_mem_free=2G", "-b", "y", "x").stderr
    )
    (head.work / "slow").touch()
    script = 'for h in $(cut -d " " -f 1 $PE_HOSTFILE); do qrsh -inherit $h "echo \\$TMPDIR"; done'
    flags = "-w", "e", "-pe", "mpi", 4, "-l", "fast", "-o", "out", "-j", "y"
    id = head.submit(*flags, head.script("wide", f"{script}; qhost -h $HOSTNAME | tail -1"))
    until(lambda: "waiting for 2 hosts from own, asked for" in head.ok(GRIDLITE, "why", id))
    assert "own-1: starting" in head.ok(GRIDLITE, "status")
    secret = Ticket.decode(head.read("own-1.ticket").encode()).token.partition(".")[2]
    (head.work / "slow").unlink()
    head.ok(GRIDLITE, "wait", id)
    first, second, listed = head.read("out").splitlines()
    assert first != second and " 1.0G " in listed
    await_nothing_left(head)
    assert lines_of(head, "started") == ["own-1", "own-2"] and head.states(held) == "hqw"
    assert not [
        path
        for path in head.root.rglob("*")
        if path.is_file() and secret.encode() in path.read_bytes()
    ]
    again = head.run(GRIDLITE, "scale", "host", "--ticket", "own-1.ticket")
    assert again.returncode and "token is wrong" in again.stderr
    assert "has been removed" in head.ok(GRIDLITE, "scale", "remove", "own")
    assert "@own" not in head.ok("qconf", "-shgrpl") + head.ok("qconf", "-sq", "all.q")


def test_output_is_read_on_the_head_once_its_host_has_gone(head):
    add_pool(head)
    assert "a pool starts one only for a job that waits" in head.run("qrsh", "true").stderr
    until(lambda: head.run(GRIDLITE, "doctor").returncode == 0)
    id = head.submit(
        "-e", "$HOSTNAME.err", head.script("job", "echo fine; echo broken >&2; exit 1")
    )
    head.wait_gone(id)
    await_nothing_left(head)
    assert head.ok(GRIDLITE, "logs", "--stdout", id) == "fine\n"
    assert ".err:\n  | broken" in head.ok(GRIDLITE, "why", id)


@pytest.mark.parametrize("way", ["terminated", "killed", "jobs first"])
def test_a_host_that_is_taken_away_has_its_rerunnable_jobs_queued_again(head, way):
    add_pool(head, "--max-hosts", 1, "--lost-after", "1s")
    script = 'echo $$ >> "$JOB_NAME.pids"; [ $RESTARTED = 1 ] || exec sleep 600'
    again, once = (head.submit("-r", r, "-N", f"r{r}", head.script("job", script)) for r in "yn")
    pids = [int(head.read(f"r{r}.pids")) for r in "yn"]
    for pid in pids if way == "jobs first" else ():
        os.kill(pid, signal.SIGTERM)
    os.kill(int(head.read("own-1.pid")), signal.SIGKILL if way == "killed" else signal.SIGTERM)
    head.wait_gone(again, once)
    assert not any(map(is_alive, pids))
    assert [(each["hostname"], each["failed"][:2]) for each in head.records(again)] == [
        ("own-1", "19"),
        ("own-2", "0"),
    ]
    assert "own-1 was out of touch" in head.ok(GRIDLITE, "why", once)


def test_failures_show_in_status_without_the_ticket(head):
    (head.work / "broken").touch()
    add_pool(head, "--max-hosts", 1)
    id = head.blocker()
    status = until(lambda: "quota exceeded" in (text := head.ok(GRIDLITE, "status")) and text)
    assert "own-1 could not be started: start exited with status 3" in status
    assert "TICKET" in status and "1 failure in a row" in status
    assert "FIX daemons: the pool own: own-" in head.run(GRIDLITE, "doctor").stdout
    until(lambda: "they fail to start" in head.ok(GRIDLITE, "why", id))
    (head.work / "broken").unlink()
    head.ok(GRIDLITE, "scale", "resume", "own")
    head.wait_state(id, "r")
    (head.work / "stuck").touch()
    head.release()
    until(lambda: "the API is down" in head.ok(GRIDLITE, "status"))
    assert list(hosts_of(head).values()) == ["stopping"]
    (head.work / "stuck").unlink()
    await_nothing_left(head)


def test_a_start_that_outlives_the_scaler_and_the_master_leaks_nothing(head):
    (head.work / "slow").touch()
    add_pool(head, "--max-hosts", 1)
    id = head.submit("-b", "y", "true")
    head.read("own-1.ticket")
    os.kill(pid := scaler_pid(head), signal.SIGKILL)
    until(lambda: not is_alive(pid))
    assert "scaler   not running" in head.run(GRIDLITE, "status").stdout
    head.kill("master")
    head.ok(GRIDLITE, "up")
    until(lambda: hosts_of(head) == {"own-1": "stopping"})
    assert not lines_of(head, "stopped")
    (head.work / "slow").unlink()
    head.ok(GRIDLITE, "wait", id)
    await_nothing_left(head)
    assert lines_of(head, "started") == ["own-1", "own-2"]


def test_a_host_outlasts_a_restart_but_leaves_without_a_master(head):
    add_pool(head, "--min-hosts", 1, "--leave-after", "8s")
    id = head.blocker()
    head.wait_state(id, "r")
    head.restart_master()
    head.release()
    head.ok(GRIDLITE, "wait", id)
    assert head.records(id)[0]["hostname"] == "own-1"
    head.kill("master")
    until(lambda: "leaves: for want of a master" in head.read("own-1.log"))
    until(lambda: not list(head.tmp.glob("gridlite-*")))
    head.ok(GRIDLITE, "up")


def test_pause_set_down_and_remove(head):
    add_pool(head, "--idle", "1h", "--names", "rack[09-10]")
    head.ok(GRIDLITE, "scale", "pause", "own")
    id = head.blocker("-t", "1-3")
    until(lambda: "that pool is paused" in head.ok(GRIDLITE, "why", id))
    head.ok(GRIDLITE, "scale", "set", "own", "--max-hosts", 1)
    head.ok(GRIDLITE, "scale", "resume", "own")
    until(lambda: "has as many as it may" in head.ok(GRIDLITE, "why", id))
    assert list(hosts_of(head)) == ["rack09"]
    head.release()
    head.ok(GRIDLITE, "wait", id)
    head.ok(GRIDLITE, "down")
    assert lines_of(head, "stopped") == ["rack09"]
    (head.work / "released").unlink()
    head.ok(GRIDLITE, "up")
    head.wait_state(id := head.blocker(), "r")
    assert "takes no new jobs" in head.ok(GRIDLITE, "scale", "remove", "own")
    later = head.submit("-b", "y", "true")
    head.release()
    head.ok(GRIDLITE, "wait", id)
    until(lambda: not head.json(GRIDLITE, "scale")["pools"])
    assert head.states(later) == "qw"


def test_bad_pools_are_refused_and_leave_nothing(head):
    good, before = "--command true true --slots 1 --max-hosts 1", head.ok("qconf", "-sq", "all.q")
    (head.work / "dos").write_bytes(b"#!/bin/sh\r\n")
    (head.work / "dos").chmod(0o755)
    for words, cause in {
        "add a --slots 1 --max-hosts 1": "give one of --slurm",
        "add a --command true true": "give --slots and --max-hosts",
        f"add Big_Pool {good}": "is no name for a pool",
        f"add allhosts {good}": "@allhosts exists",
        f"add a {good} --min-hosts 2": "--min-hosts is above",
        f"add a {good} --queue nonesuch": 'no queue "nonesuch"',
        f"add a {good} --complex nonesuch=1": "nonesuch",
        f"add a {good} --memory 16": "with its unit",
        f"add a {good} --names {head.head}": "is a host of the cluster",
        f"add a {good} --image x": "goes with --kubernetes",
        f"add a {good} -- -p long": "go with --slurm",
        f"add a {good} --command nonesuch true": "is no program",
        f"add a {good} --command ./dos true": "saved for Windows",
        "pause nonesuch": 'no pool "nonesuch"',
        "list --slots 1": "does not go with",
        "host": "not a host's ticket",
    }.items():
        result = head.run(GRIDLITE, "scale", *words.split())
        assert result.returncode and cause in result.stderr, (words, result.stderr)
    assert not head.json(GRIDLITE, "scale")["pools"] and head.ok("qconf", "-sq", "all.q") == before


def test_a_private_cluster_listens_on_the_network_only_once_a_host_is_to_join(cluster):
    def addresses():
        sockets = psutil.Process(cluster.pid("master")).net_connections()
        return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}

    running = cluster.blocker("-pe", "smp", 4)
    cluster.wait_state(running, "r")
    assert addresses() == {"127.0.0.1"}
    token = cluster.run(GRIDLITE, "token")
    assert addresses() <= {"::", "0.0.0.0"}
    port = token.stderr.rpartition(":")[2].split()[0]
    there = {"SGE_ROOT": str(cluster.folder / "there"), "GRIDLITE_HOST": "other"}
    join = GRIDLITE, "join", f"127.0.0.1:{port}", token.stdout.strip(), "--slots", 1
    assert "holds the head" in cluster.run(*join).stderr
    cluster.ok(*join, env=there)
    try:
        assert cluster.output_of("echo $HOSTNAME") == "other\n"
        cluster.ok(GRIDLITE, "down", env=there)
        cluster.ok(GRIDLITE, "up", env=there)
        assert cluster.output_of("echo $HOSTNAME", env=there) == "other\n"
        assert "other: up" in cluster.ok(GRIDLITE, "status", env=there)
    finally:
        cluster.ok(GRIDLITE, "down", env=there)
    cluster.release()
    cluster.ok(GRIDLITE, "wait", running)


@needs_other_users
def test_a_shared_cluster_runs_its_users_jobs_on_a_pool(make_cluster):
    site = make_cluster(SharedCluster, hosts=0)
    site.configure(login_shells="none")
    add_pool(site)
    assert site.output_of("id -un", "-S", "/bin/sh", user="nobody") == "nobody\n"
    assert "must be manager" in site.run(GRIDLITE, "scale", "pause", "own", user="nobody").stderr
    await_nothing_left(site)
    assert site.ok(GRIDLITE, "logs", 1, user="nobody") == "nobody\n"


def test_a_login_shell_on_a_pools_host_keeps_our_commands(head):
    head.configure(login_shells="sh")
    add_pool(head)
    found = head.output_of('[ "${PATH%%:*}" = "$SGE_BINARY_PATH" ] && echo first', "-S", "/bin/sh")
    assert found.endswith("first\n")
