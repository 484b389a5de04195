"""qrsh as a job of its own."""

import os
import pty
import random
import select
import signal
import termios

import psutil
import pytest

from harness import is_alive, until


def test_streams_are_binary_safe_and_the_status_passes(cluster):
    data = random.Random(1).randbytes(20 << 20)
    result = cluster.run("qrsh", "cat; printf '\\377\\0' >&2; exit 42", input=data, text=False)
    assert (result.returncode, result.stderr) == (42, b"\xff\0") and result.stdout == data
    assert cluster.records(1)[0]["exit_status"] == "42"
    assert cluster.run("qrsh", "kill -KILL $$").returncode == 137


def test_a_reader_that_does_not_read_holds_the_command_back(cluster):
    qrsh = cluster.popen("qrsh", "-cwd", "echo $$ > pid; exec yes", text=False)
    writer = psutil.Process(int(cluster.read("pid")))
    written = [-1]

    def is_held_back():
        written.append(writer.io_counters().write_chars)
        return written[-5:] == [written[-1]] * 5 and written[-1] > 65536

    until(is_held_back)
    assert written[-1] < 64 << 20
    assert len(qrsh.stdout.read(100 << 20)) == 100 << 20
    qrsh.stdout.close()
    cluster.wait_empty()


@pytest.mark.parametrize("name", ["INT", "TERM", "USR1"])
def test_a_signal_reaches_the_command_even_behind_input_that_it_does_not_read(cluster, name):
    command = f"trap 'echo got {name}; exit 5' {name}; echo ready; while :; do sleep 0.05; done"
    with open("/dev/zero") as endless:
        restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        qrsh = cluster.popen("qrsh", command, stdin=endless, preexec_fn=restore)
    assert qrsh.stdout.readline() == "ready\n"
    qrsh.send_signal(getattr(signal, f"SIG{name}"))
    assert (qrsh.stdout.read(), qrsh.wait()) == (f"got {name}\n", 5)


def test_the_job_ends_when_its_qrsh_is_killed(cluster):
    qrsh = cluster.popen("qrsh", "trap '' HUP; echo $$; exec sleep 600")
    pid = qrsh.stdout.readline()
    qrsh.kill()
    cluster.wait_empty()
    assert not is_alive(pid)


@pytest.mark.parametrize("command, name", [("qrsh", "QRLOGIN"), ("qlogin", "QLOGIN")])
def test_with_no_command_it_is_a_shell_on_a_terminal(cluster, command, name):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (31, 99))
    before = termios.tcgetattr(theirs)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    qrsh = cluster.popen(command, env={"TERM": "vt100"}, **streams)
    until(lambda: termios.tcgetattr(theirs) != before, "raw mode")
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return text.encode() in screen

    os.write(ours, b"echo $JOB_ID/$JOB_NAME/$TERM/$(stty size < /dev/tty)\n")
    until(lambda: shows(f"1/{name}/vt100/31 99"), "the job's variables")
    termios.tcsetwinsize(theirs, (40, 120))
    qrsh.send_signal(signal.SIGWINCH)
    os.write(ours, b"until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; exit 3\n")
    until(lambda: shows("never") or qrsh.poll() is not None, "the shell's exit")
    assert qrsh.returncode == 3 and termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_its_slot_is_free_as_soon_as_it_returns(make_cluster):
    cluster = make_cluster(slots=1)
    assert [cluster.ok("qrsh", "echo $JOB_ID") for _ in range(10)] == [
        f"{n}\n" for n in range(1, 11)
    ]


def test_on_a_full_cluster_it_gives_up_or_waits_and_can_be_interrupted(cluster):
    cluster.blocker("-pe", "smp", 4)
    result = cluster.run("qrsh", "true")
    assert result.returncode == 1 and "could not be scheduled" in result.stderr
    assert "is full" in result.stderr and "-now n" in result.stderr
    interrupted = cluster.popen("qrsh", "-now", "n", "true")
    cluster.wait_state(3, "qw")
    patient = cluster.popen("qrsh", "-now", "n", "echo", "ran")
    cluster.wait_state(4, "qw")
    interrupted.terminate()
    cluster.wait_gone(3)
    cluster.release()
    assert patient.communicate() == ("ran\n", "")


def test_what_cannot_start_says_why(cluster):
    for words, cause in (["-noshell", "nosuch"], 'run "nosuch"'), (["-wd", "/no", "true"], "/no"):
        result = cluster.run("qrsh", *words)
        assert result.returncode == 1 and f"{cause}: No such file or directory" in result.stderr
    assert cluster.ok("qstat") == ""


def test_its_streams_outlast_the_master_and_execd(cluster):
    qrsh = cluster.popen(
        "qrsh", "while read line; do echo $line; done; exit 4", stdin=-1, bufsize=1
    )
    for daemon in "master", "execd", None:
        qrsh.stdin.write("still here\n")
        assert qrsh.stdout.readline() == "still here\n"
        if daemon:
            cluster.kill(daemon)
    qrsh.stdin.close()
    qrsh.stdin = None
    assert qrsh.wait() == 4
    cluster.up()
    cluster.wait_empty()
