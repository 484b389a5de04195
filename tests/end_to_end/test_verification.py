"""-w refuses only what can never run, and counts what the hosts report."""

import pytest

from harness import until

SENSOR = """while read -r line && [ "$line" != quit ]; do
    printf 'begin\\n%s:scratch:%s\\nglobal:licences:3\\nend\\n' "$(hostname)" "$(cat {file})"
done"""


def verdict(cluster, *flags):
    result = cluster.run("qsub", "-h", "-w", "e", *flags, "-b", "y", "true")
    if result.returncode:
        assert "no suitable queues" in result.stderr
        return "refused", result.stderr
    return "warned" if result.stderr else "accepted", result.stderr


@pytest.fixture
def sensed(pair):
    (pair.work / "free").write_text("10G")
    pair.add_complex("scratch scr MEMORY <= YES NO 0 0", "licences lic INT <= YES NO 0 0")
    sensor = pair.script("sensor", SENSOR.format(file=pair.work / "free"))
    pair.configure(load_sensor=sensor, load_report_time="1")
    until(lambda: pair.ok("qhost", "-F", "scratch").count("scratch=10.000G") == 2)
    return pair


def test_built_in_load_values_count(pair):
    assert verdict(pair, "-l", "mf=50M") == ("accepted", "")
    assert pair.ok("qrsh", "-w", "e", "-l", "mf=50M", "echo", "ran") == "ran\n"
    outcome, said = verdict(pair, "-l", "mf=1000T")
    assert outcome == "refused" and "offers only hl:mem_total=" in said
    for host in pair.hosts:
        pair.ok("qconf", "-mattr", "exechost", "complex_values", "mem_free=100M", host)
    outcome, said = verdict(pair, "-l", "mf=200M")
    assert outcome == "refused" and "hf:mem_free=100.000M" in said


def test_a_sensors_value_that_is_too_low_just_now_is_a_warning_unless_strict(sensed):
    assert verdict(sensed, "-l", "scratch=1G,licences=3") == ("accepted", "")
    outcome, said = verdict(sensed, "-l", "scratch=20G")
    assert outcome == "warned" and "hl:scratch=10.000G" in said
    assert verdict(sensed, "--strict", "-l", "scratch=20G")[0] == "refused"
    job = sensed.submit("-w", "e", "-l", "scratch=20G", "-b", "y", "true")
    sensed.configure(qmaster_params="STRICT_VERIFY=true")
    assert verdict(sensed, "-l", "scratch=20G")[0] == "refused"
    assert sensed.states(job) == "qw"
    (sensed.work / "free").write_text("30G")
    sensed.wait_gone(job)


def test_a_host_that_is_down_counts_with_its_last_values_after_a_restart(sensed):
    sensed.ok("qconf", "-kej", "all")
    until(lambda: sensed.run("gridlite", "status").stdout.count("DOWN") == 2)
    sensed.restart_master()
    assert verdict(sensed, "-l", "scratch=1G,mf=50M") == ("accepted", "")
    assert verdict(sensed, "-l", "arch=sparc")[0] == "refused"


def test_a_host_that_never_reported_is_unknown_not_zero(cluster):
    cluster.ok("qconf", "-aattr", "hostgroup", "hostlist", "future", "@allhosts")
    assert verdict(cluster, "-l", "mf=1000T")[0] == "warned"
    assert verdict(cluster, "-l", "mf=1000T", "-q", f"*@{cluster.head}")[0] == "refused"


def test_busy_slots_need_no_warning_but_p_sees_them(cluster):
    cluster.blocker("-pe", "smp", 4)
    assert verdict(cluster, "-pe", "smp", 4) == ("accepted", "")
    assert cluster.run("qsub", "-w", "v", "-b", "y", "true").returncode == 0
    probed = cluster.run("qsub", "-w", "p", "-b", "y", "true")
    assert probed.returncode == 1 and "it is full" in probed.stderr


def test_what_can_never_run_is_refused_with_the_reason(sensed):
    sensed.add_complex("gpu gpu INT <= YES YES 0 0", "fpga fpga INT <= YES YES 0 0")
    sensed.ok("qconf", "-au", "somebody", "insiders")
    sensed.add_queue("gpu.q", complex_values="gpu=2", user_lists="insiders")
    sensed.add_queue("fpga.q", complex_values="fpga=2", pe_list="NONE")
    for flags, reason in (
        (["-l", "gpu=1"], 'has no permission for queue "gpu.q@local1"'),
        (["-l", "fpga=1", "-pe", "smp", 2], 'PE "smp" is not in pe list'),
        (["-pe", "smp", 5, "-q", "all.q"], "it only offers 4 slots"),
    ):
        outcome, said = verdict(sensed, *flags)
        assert outcome == "refused" and reason in said
    warned = sensed.run("qsub", "-w", "w", "-l", "gpu=1", "-b", "y", "true")
    assert warned.stdout.startswith("warning: no suitable queues\nYour job")


def test_memory_can_be_a_consumable_of_the_hosts_own_size(cluster):
    complexes = cluster.ok("qconf", "-sc").splitlines()
    lines = [line for line in complexes if not line.startswith("mem_free")]
    (cluster.folder / "c").write_text("\n".join([*lines, "mem_free mf MEMORY <= YES YES 0 0\n"]))
    cluster.ok("qconf", "-Mc", cluster.folder / "c")
    cluster.ok("qconf", "-mattr", "exechost", "complex_values", "mem_free=$mem_total", cluster.head)
    assert verdict(cluster, "-l", "mf=1000T")[0] == "refused"
    assert cluster.output_of("echo ran", "-w", "e", "-l", "mf=10M") == "ran\n"
