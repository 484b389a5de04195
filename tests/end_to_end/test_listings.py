"""qstat, qhost, qselect, qquota and qacct, and the commands that change jobs and queues."""

import json
import xml.etree.ElementTree as ElementTree

import pytest

from gridlite.formats.accounting import Record, to_line
from gridlite_cli.launch import COMMANDS
from harness import until

NASTY = b"a<&>'\"\x1b[31m\x01\xff"
XML_FORMS = [
    ("qstat", "-xml"),
    ("qstat", "-xml", "-f", "-r", "-ext", "-pri", "-urg", "-F"),
    ("qstat", "-xml", "-j", "1"),
    ("qstat", "-xml", "-j", b"no<such\xff"),
    ("qstat", "-xml", "-j"),
    ("qstat", "-xml", "-g", "c"),
    ("qhost", "-xml", "-j", "-q", "-F"),
    ("qquota", "-xml"),
]


def test_every_command_explains_itself(cluster):
    for command in COMMANDS:
        short = cluster.ok(command, "-help")
        assert f"usage: {command}" in short and short == cluster.ok(command, "--help")


def test_xml_is_well_formed_with_no_jobs_and_with_any_text(cluster):
    for form in XML_FORMS:
        ElementTree.fromstring(cluster.ok(*form, text=False))
    flags = "-N", NASTY, "-v", b"X=" + NASTY, "-ac", b"note=" + NASTY, "-A", NASTY
    cluster.blocker(*flags)
    cluster.submit("-h", *flags, "-b", "y", "echo", NASTY)
    for form in XML_FORMS:
        ElementTree.fromstring(cluster.ok(*form, text=False))
    names = ElementTree.fromstring(cluster.ok("qstat", "-xml")).iter("JB_name")
    assert [name.text for name in names] == ["a<&>'\"?[31m??"] * 2


def test_a_name_reaches_no_terminal_and_breaks_no_record(cluster):
    job = cluster.blocker("-N", NASTY)
    cluster.wait_state(job, "r")
    shown = [cluster.ok(*form) for form in (["qstat", "-r"], ["qstat", "-j", job], ["qhost", "-j"])]
    cluster.release()
    cluster.wait_gone(job)
    shown.append(cluster.ok("qacct", "-j", job))
    assert not any("\x1b" in text for text in shown)
    file = cluster.common / "accounting"
    until(lambda: file.exists() and not file.read_text().splitlines()[-1].startswith("#"))
    assert cluster.ok("qacct", "-f", file, "-j", job) == shown[-1]


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n"])
def test_an_accounting_file_is_read_however_it_was_saved(cluster, ending):
    lines = ["# Version: 8.1.9"] + [
        to_line(Record("all.q", "node", "lab", "ann", "job", id, "sge", 0, 1, 2, 3, 0, 0, 1))
        for id in (7, 8)
    ]
    saved = ("\ufeff" + ending.join(lines)).encode()
    (cluster.work / "saved").write_bytes(saved)
    for name in "saved", "-":
        said = cluster.ok("qacct", "-f", name, "-j", "--json", input=saved, text=False)
        assert [record["jobnumber"] for record in json.loads(said)["records"]] == [7, 8]


def test_a_parallel_job_is_listed_on_each_of_its_hosts(pair):
    job = pair.blocker("-pe", "mpi", 4, "-masterq", "*@local1")
    pair.wait_state(job, "r")
    rows = [line.split()[-2:] for line in pair.ok("qstat", "-g", "t").splitlines()[2:]]
    assert rows.count(["all.q@local1", "MASTER"]) == 1
    assert rows.count(["all.q@local2", "SLAVE"]) == 2
    assert pair.ok("qstat", "-f").count("0/2/4") == 2
    assert pair.ok("qstat", "-g", "c").splitlines()[2].split()[2:6] == ["4", "0", "4", "8"]


def test_a_host_has_one_identity_however_it_is_spelled(pair):
    for spelling in "local2", "LOCAL2", "local2.lab.test":
        assert pair.ok("qselect", "-q", f"all.q@{spelling}") == "all.q@local2\n"
        assert pair.output_of("echo $HOSTNAME", "-l", f"h={spelling}") == "local2\n"


def test_a_quota_holds_jobs_back_and_qquota_shows_it(cluster):
    rules = "{\n name cap\n enabled TRUE\n limit users {*} to slots=2\n}\n"
    (cluster.work / "rules").write_text(rules)
    cluster.ok("qconf", "-Arqs", "rules")
    jobs = [cluster.blocker() for _ in range(3)]
    assert [cluster.states(job) for job in jobs] == ["r", "r", "qw"]
    assert "slots=2/2" in cluster.ok("qquota")
    assert 'in rule "cap/1"' in cluster.ok("qstat", "-j", jobs[2])


def test_a_job_can_be_altered_copied_held_and_released(cluster):
    job = cluster.submit("-h", "-N", "first", "-o", "out", "-b", "y", "echo", "before")
    cluster.ok("qalter", "-N", "second", job, "--", "after")
    assert '("second")' in cluster.ok("qresub", "-o", "copy", job)
    assert cluster.read("copy") == "after\n" and cluster.states(job) == "hqw"
    cluster.ok("qrls", job)
    assert cluster.read("out") == "after\n"


def test_a_full_queue_suspends_its_subordinate(cluster):
    cluster.add_queue("high.q", slots=1, subordinate_list="all.q")
    low, high = cluster.blocker("-q", "all.q"), cluster.blocker("-q", "high.q")
    cluster.wait_state(low, "S")
    cluster.ok("qdel", high)
    cluster.wait_state(low, "r")


def test_a_calendar_closes_a_queue(cluster):
    (cluster.work / "closed").write_text("calendar_name closed\nyear NONE\nweek mon-sun=off\n")
    cluster.ok("qconf", "-Acal", "closed")
    cluster.set_queue(calendar="closed")
    job = cluster.submit("-b", "y", "true")
    assert cluster.states(job) == "qw" and cluster.ok("qselect", "-qs", "D")
    cluster.set_queue(calendar="NONE")
    cluster.wait_gone(job)


def test_tasks_wait_for_their_own_predecessors_only(cluster):
    first = cluster.submit("-h", "-t", "1-3", "-b", "y", "true")
    second = cluster.submit(
        "-t", "1-3", "-hold_jid_ad", first, "-b", "y", "echo $SGE_TASK_ID >>ran"
    )
    cluster.ok("qrls", f"{first}.2")
    assert cluster.read("ran") == "2\n"
    cluster.wait_state(second, "hqw")


@pytest.mark.parametrize("value", ["h_vmem=4GB", "h_rt=10:00", "h_rt=1h"])
def test_a_wrong_unit_gets_the_spelling_that_works(cluster, value):
    result = cluster.run("qsub", "-l", value, "-b", "y", "true")
    spelling = result.stderr.rpartition("write ")[2].split()[0]
    assert result.returncode == 1
    cluster.submit("-l", f"{value.partition('=')[0]}={spelling}", "-b", "y", "true")
