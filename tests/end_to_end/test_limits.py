"""A limit counts every process of the job on a host, and passing one ends the job everywhere."""

import pytest

from harness import is_alive, until

SPIN = "while :; do :; done"


@pytest.mark.parametrize(
    "task",
    [
        # None of the three alone comes near the limit before the sum has passed it.
        "for n in 1 2 3; do (setsid perl -e '1 while (times)[0] < 0.9; sleep 600' &); done\n"
        "sleep 600",
        f"(setsid bash -c '{SPIN}' &); sleep 600",
        f"bash -c '{SPIN}'; sleep 600",
        SPIN,
    ],
    ids=["orphans add up", "an orphan spins", "a child spins", "the task spins"],
)
def test_cpu_time_on_another_host_ends_the_whole_job(pair, task):
    pair.script("task", f"(setsid sleep 600 & echo $! > idle)\n{task}")
    script = "sleep 600 & echo $! > sibling; qrsh -inherit -nostdin local2 ./task; exit 0"
    flags = "-sync", "y", "-cwd", "-pe", "mpi", 2, "-masterq", "*@local1", "-l", "h_cpu=2"
    result = pair.run("qsub", *flags, "-b", "y", script)
    assert result.returncode == 1 and "limit h_cpu on host local2" in result.stderr
    assert "limit h_cpu on host local2" in pair.run("qacct", "-j", 1).stderr
    assert pair.records(1)[-1]["failed"].startswith("37")
    assert not is_alive(pair.read("idle")) and not is_alive(pair.read("sibling"))
    assert not list(pair.tmp.glob("*/*"))


def test_a_limit_ends_the_job_on_all_hosts_while_the_master_is_down(pair):
    task = f"echo > up; until [ -e released ]; do sleep 0.05; done; {SPIN}"
    script = f"echo $$ > script; qrsh -inherit local2 '{task}'; sleep 600"
    pair.submit("-pe", "mpi", 2, "-masterq", "*@local1", "-l", "h_cpu=2", "-b", "y", script)
    pair.read("up")
    pair.kill("master")
    pair.release()
    until(lambda: not is_alive(pair.read("script")))
    pair.up()
    pair.wait_empty()


@pytest.mark.parametrize("limit", ["h_vmem", "h_rss"])
def test_memory_is_summed_over_the_jobs_processes(cluster, limit):
    script = "for n in 1 2 3 4; do perl -e '$x = \"a\"; $x x= 60e6; sleep 600' & done; wait"
    result = cluster.run("qsub", "-sync", "y", "-l", f"{limit}=200M", "-b", "y", script)
    assert result.returncode == 1 and f"limit {limit} on host" in result.stderr


def test_the_soft_run_time_warns_and_the_hard_one_kills(cluster):
    script = "trap 'echo warned' USR1; while :; do sleep 0.05; done"
    flags = "-sync", "y", "-cwd", "-o", "out", "-l", "s_rt=2,h_rt=3"
    result = cluster.run("qsub", *flags, "-b", "y", script)
    assert "because of signal SIGKILL" in result.stderr and "limit h_rt" in result.stderr
    assert cluster.read("out") == "warned\n"
