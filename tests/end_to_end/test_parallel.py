"""Parallel jobs, and the tasks of qrsh -inherit."""

import os
import random
import shutil
import subprocess

import pytest

from harness import is_alive, until

SPANNING = "-pe", "mpi", 2, "-masterq", "all.q@local1"


@pytest.mark.parametrize(
    "rule, slots, expected",
    [
        ("$round_robin", "5", [3, 2]),
        ("$fill_up", "6", [4, 2]),
        ("$pe_slots", "2-", [4]),
        ("3", "2-8", [3, 3]),
        ("$round_robin", "1,3,20", [2, 1]),
    ],
)
def test_allocation_rules(pair, rule, slots, expected):
    pair.add_pe("ruled", allocation_rule=rule)
    flags = "-pe", "rul*", slots, "-masterq", "*@local2"
    said = pair.output_of("echo $PE $NSLOTS $HOSTNAME; cat $PE_HOSTFILE", *flags).splitlines()
    hosts = zip(("local2", "local1"), expected, strict=False)
    assert said[0] == f"ruled {sum(expected)} local2"
    assert said[1:] == [f"{host} {n} all.q@{host} UNDEFINED" for host, n in hosts]


def test_a_task_on_another_host_has_its_streams_status_and_record(pair):
    data = random.Random(2).randbytes(8 << 20)
    (pair.work / "in").write_bytes(data)
    script = """export PASSED=yes
        qrsh -inherit -V LOCAL2.lab.test 'cat; echo $HOSTNAME $PASSED $TMPDIR >&2; exit 7' <in >copy
        echo $?"""
    assert pair.output_of(script, *SPANNING) == f"local2 yes {pair.tmp}/local2/1.1.all.q\n7\n"
    assert (pair.work / "copy").read_bytes() == data
    records = [(each["hostname"], each["exit_status"]) for each in pair.records(1)]
    assert records == [("local2", "7"), ("local1", "0")]


def test_accounting_summary_folds_the_tasks_into_the_jobs_record(pair):
    pair.add_pe("summed", accounting_summary="TRUE")
    burn = "qrsh -inherit local2 'perl -e \"1 while (times)[0] < 0.5\"'"
    pair.output_of(burn, "-pe", "summed", 2, "-masterq", "*@local1")
    (record,) = pair.records(1)
    assert float(record["cpu"].rstrip("s")) >= 0.5


def test_signals_reach_a_task_and_it_ends_with_its_qrsh(pair):
    script = """
        qrsh -inherit local2 'trap "exit 9" USR1; echo > one; while :; do sleep 0.05; done' &
        until [ -e one ]; do sleep 0.05; done; kill -USR1 $!; wait $!; echo $?
        qrsh -inherit local2 'echo $$ > two; exec sleep 600' &
        until [ -s two ]; do sleep 0.05; done; disown; kill -KILL $!
        while kill -0 $(cat two) 2> /dev/null; do sleep 0.05; done; echo gone"""
    assert pair.output_of(script, *SPANNING).splitlines()[-2:] == ["9", "gone"]


def test_tasks_are_refused_outside_the_grant(pair):
    pair.add_pe("loose", control_slaves="FALSE")
    attempt = "qrsh -inherit local2 echo ran; echo $?"
    for flags, cause in (
        (["-pe", "smp", 2, "-l", "h=local1"], "has no slots there"),
        (["-pe", "loose", 2], "control_slaves FALSE"),
        ([], "submitted with -pe"),
    ):
        said = pair.output_of(attempt, *flags)
        assert "executing task of job" in said and cause in said and said.endswith("\n1\n")
    full = """for n in 1 2; do qrsh -inherit local2 "echo > up$n; sleep 600" 2> /dev/null & done
        until [ -e up1 -a -e up2 ]; do sleep 0.05; done
        """
    assert "didn't accept task" in pair.output_of(full + attempt, *SPANNING)


@pytest.mark.parametrize("ending", ["exit", "qdel", "limit"])
@pytest.mark.parametrize("kill_before", [False, True])
def test_tasks_are_ended_before_or_after_the_stop_script(pair, ending, kill_before):
    stop = pair.script("stop", "kill -0 $(cat task) && echo alive > seen || echo dead > seen")
    pair.add_pe("tidy", stop_proc_args=stop, kill_before_stop_proc_args=str(kill_before))
    assert ("kill_before" in pair.ok("qconf", "-sp", "tidy")) == kill_before
    last = {"exit": "", "qdel": "wait", "limit": "while :; do :; done"}[ending]
    script = f"""
        qrsh -inherit local2 '(setsid sleep 600 & echo $! > orphan); echo $$ > task; sleep 600' &
        until [ -s task ]; do sleep 0.05; done; echo > ready
        {last}"""
    flags = "-pe", "tidy", 2, "-masterq", "*@local1", "-l", "h_cpu=2"
    job = pair.submit(*flags, input=script)
    pair.read("ready")
    if ending == "qdel":
        pair.ok("qdel", job)
    pair.wait_empty()
    assert pair.read("seen") == ("dead\n" if kill_before else "alive\n")
    assert not is_alive(pair.read("task")) and not is_alive(pair.read("orphan"))
    assert not list(pair.tmp.glob("*/*"))


def test_start_and_stop_scripts_can_start_tasks(pair):
    hook = pair.script("hook", 'qrsh -inherit local2 "echo $1 on \\$HOSTNAME"')
    pair.add_pe("framed", start_proc_args=f"{hook} start", stop_proc_args=f"{hook} stop")
    said = pair.output_of("echo job", "-pe", "framed", 2, "-masterq", "*@local1")
    assert said == "start on local2\njob\nstop on local2\n"


def test_qstat_shows_the_tasks_that_run(pair):
    pair.submit(*SPANNING, "-b", "y", "qrsh -inherit local2 sleep 600")
    until(lambda: "1.local2" in pair.ok("qstat", "-t"))


def test_a_lane_of_short_tasks_is_never_refused_and_all_are_accounted(pair):
    script = """for host in local1 local1 local2 local2; do
            for n in $(seq 40); do qrsh -inherit -nostdin $host true || echo refused; done &
        done; wait"""
    assert pair.output_of(script, *SPANNING) == ""
    assert len(pair.records(1)) == 161


def test_a_job_that_one_of_its_hosts_cannot_take_is_not_begun_and_waits(pair):
    (pair.tmp / "local2").rmdir()
    job = pair.submit("-pe", "mpi", 8, "-masterq", "*@local1", "-b", "y", "echo >> starts")
    until(lambda: pair.run("qselect", "-qs", "E").stdout == "all.q@local2\n", "the queue's error")
    pair.wait_state(job, "qw")
    assert not (pair.work / "starts").exists()
    (pair.tmp / "local2").mkdir()
    pair.ok("qmod", "-cq", "all.q")
    pair.wait_gone(job)
    assert pair.read("starts") == "\n"
    assert [record["failed"].split()[0] for record in pair.records(job)] == ["1", "0"]


def test_tasks_start_while_the_master_is_down_and_outlast_execd(pair):
    script = """
        qrsh -inherit local2 'echo > up; until [ -e released ]; do sleep 0.05; done; echo first' &
        until [ -e down ]; do sleep 0.05; done
        qrsh -inherit local2 echo second > second; wait"""
    job = pair.submit(*SPANNING, "-o", "out", input=script)
    pair.read("up")
    pair.kill("master")
    pair.kill("execd", "local1")
    (pair.work / "down").touch()
    assert pair.read("second") == "second\n"
    pair.kill("execd", "local2")
    pair.release()
    assert pair.read("out") == "first\n"
    pair.up()
    pair.wait_gone(job)
    assert [record["exit_status"] for record in pair.records(job)] == ["0"] * 3


@pytest.mark.parametrize("launcher", ["mpirun.openmpi", "mpirun.mpich"])
def test_an_unmodified_mpirun_spreads_over_the_hosts(pair, launcher):
    if not shutil.which(launcher):
        pytest.skip(f"{launcher} is not installed")
    as_root = "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"
    script = f"{as_root} {launcher} sh -c 'echo $JOB_ID'"
    assert pair.output_of(script, "-pe", "mpi", 4).split() == ["1"] * 4
    assert {record["hostname"] for record in pair.records(1)[:-1]} == {"local1", "local2"}


@pytest.fixture
def ssh_pair(pair):
    sshd = shutil.which("sshd", path="/usr/sbin:/usr/bin")
    if not (sshd and shutil.which("ssh")):
        pytest.skip("OpenSSH is not installed")
    if not os.getuid():
        os.makedirs("/run/sshd", exist_ok=True)
    key = pair.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    trust = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
    keys = f"-h {key} -o AuthorizedKeysFile={key}.pub -o StrictModes=no"
    pair.configure(
        rsh_command=f"{shutil.which('ssh')} -F /dev/null -i {key} -o BatchMode=yes {trust}",
        rsh_daemon=f"{sshd} -i -f /dev/null {keys}",
    )
    return pair


def test_tasks_through_real_ssh_are_limited_accounted_and_killed(ssh_pair):
    script = """echo in |
        qrsh -inherit local2 'cat; echo ${SSH_CONNECTION:+ssh} $HOSTNAME $(ulimit -t); exit 7'
        echo $?
        qrsh -inherit -nostdin local2 '(setsid sleep 600 & echo $! > orphan); sleep 600' 2>&- &
        until [ -s orphan ]; do sleep 0.05; done"""
    said = ssh_pair.output_of(script, *SPANNING, "-l", "h_cpu=100")
    assert said == "in\nssh local2 100\n7\n"
    assert not is_alive(ssh_pair.read("orphan"))
    records = [(each["hostname"], each["exit_status"][:3]) for each in ssh_pair.records(1)]
    assert records[0] == ("local2", "7") and [host for host, _ in records[1:]] == [
        "local2",
        "local1",
    ]
    result = ssh_pair.run("qrsh", "echo ${SSH_CONNECTION:+ssh} $JOB_ID; exit 3")
    assert (result.stdout, result.returncode) == ("ssh 2\n", 3)


def test_a_sites_own_rsh_command_gets_grid_engines_arguments(pair):
    spy = pair.script("spy", 'echo "$@"; exit 1')
    pair.configure(rsh_command=f"{spy} -x", rsh_daemon="/bin/cat")
    said = pair.output_of("qrsh -inherit -nostdin -noshell local2 true; echo $?", *SPANNING)
    words = said.split()
    assert words[:3] == ["-x", "-n", "-p"] and words[4:6] == ["localhost", "exec"]
    assert words[6].endswith("/qrsh_starter'") and words[8] == "noshell" and words[-1] == "1"
    pair.configure(rsh_command="BuiltIn", rsh_daemon="BUILTIN")
    assert pair.output_of("qrsh -inherit local2 echo ours", *SPANNING) == "ours\n"
