"""What a release stored or sent is read whole: no field is lost, and no default has changed."""

import getpass
import gzip
import json
import shutil
import tarfile

import pytest

import internals
from harness import GRIDLITE, on_sqlite, until
from staged import pack, staged_cluster, unpack
from wire import recording
from wire.recording import RELEASES, as_sent, losses, read_lines, records_in, unzipped

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
# Name a new kind of record here, until a release has stored it.
UNRELEASED_RECORDS = {
    *("predecessors", "jc", "reservation", "maintenance", "last_id"),
    *("login", "submit_key", "pool", "pool_host"),
}


def lost_from(name, body):
    return list(losses(body, as_sent(internals.rewritten(name, body)), place=name))


def misread(name, body):
    """For what real programs wrote, which may spell out a default, or give 5.0 as 5."""
    both = map(recording.to_json, (body, internals.understood(name, body)))
    return list(losses(*(json.loads(each, parse_int=float) for each in both), place=name))


@each_release
def test_every_field_and_default_of_every_message_and_record(release):
    lost = []
    for sample in read_lines(release / "samples.jsonl"):
        name, body = sample["name"], sample["body"]
        lost += lost_from(name, body)
        lost += losses(sample["means"], as_sent(internals.understood(name, body)), place=name)
    assert not lost, "\n".join(dict.fromkeys(lost))


@each_release
def test_the_frames_of_the_real_programs(release):
    data, kinds = gzip.decompress((release / "frames.gz").read_bytes()), set()
    while data:
        size = 4 + int.from_bytes(data[:4], "big")
        frame, data = data[:size], data[size:]
        assert internals.reframed(frame) == frame
        *_, kind, body = unpack(frame[4:])
        kinds.add(kind)
        if kind in internals.MESSAGES:
            assert not misread(kind, body)
    assert kinds >= {"hello", "order", "report", "task", "output", "exit", "alarm", "roll_call"}


@each_release
@pytest.mark.parametrize("name", ["spool.db.gz", "rare-states.db.gz", "backup.gz"])
def test_a_spool_is_saved_again_as_it_was(release, name, tmp_path):
    path = unzipped(release / name, tmp_path / "spool.db")
    old = {key: unpack(body) for key, body in records_in(path).items()}
    summaries = recording.query(path, "SELECT summary FROM history WHERE summary IS NOT NULL")
    new = {key: body and unpack(body) for key, body in internals.resaved(path).items()}
    assert not list(losses(old, new))
    assert summaries and not any(lost_from("summary", unpack(body)) for (body,) in summaries)


def test_the_spools_have_every_kind_of_record(tmp_path):
    paths = [unzipped(each / "rare-states.db.gz", tmp_path / each.name) for each in RELEASES]
    keys = [key for path in paths for key in records_in(path)]
    assert {kind for kind, _ in keys} == internals.RECORD_KINDS - UNRELEASED_RECORDS
    objects = {key.partition("/")[0] for kind, key in keys if kind == "object"}
    assert objects == internals.CONFIG_KINDS - UNRELEASED_RECORDS


@each_release
def test_a_backup_is_restored_on_a_new_head(release, tmp_path):
    backup = unzipped(release / "backup.gz", tmp_path / "backup")
    with staged_cluster() as cluster:
        cluster.hang_up()
        cluster.ok(GRIDLITE, "restore", backup)
        cluster.kill("master")
        old, new = records_in(backup), records_in(cluster.spool)
        history = [
            recording.query(each, "SELECT * FROM history") for each in (backup, cluster.spool)
        ]
    assert history[0] and not list(losses(*map(as_sent, history)))
    # Jobs come back on hold, runs as lost, ids leave a gap, and tokens and usage fade with time.
    for (kind, key), body in old.items():
        if kind not in ("progress", "run", "counters", "token", "usage"):
            assert not list(losses(unpack(body), unpack(new[kind, key]), place=f"{kind} {key}"))
    assert all("o" in unpack(new[key])["holds"] for key in old if key[0] == "progress")


@each_release
@on_sqlite
def test_runs_are_taken_up_from_their_directories(release, pair):
    """The release's two runs take the places of two of this cluster's."""
    for job in 1, 2:
        pair.blocker("-pe", "mpi", 2, "-l", "h=local1")
        until(lambda: list(pair.host_dir("local1").glob(f"sockets/job.{job}.1")))  # noqa: B023
    runs = pair.host_dir("local1") / "execd/runs"
    pair.kill("execd")
    pair.release()
    for name in "1.1.1", "2.1.1":
        until((runs / name / f"report.{1 << 62}").exists)
        shutil.rmtree(runs / name)
    with tarfile.open(release / "runs.tar.gz") as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(runs)
    for path in runs.glob("*/*"):
        if (kind := path.name.partition(".")[0]) in ("order", "control", "report"):
            assert not misread(kind, unpack(path.read_bytes()))
    order = runs / "2.1.1/order"
    order.write_bytes(pack(unpack(order.read_bytes()) | {"owner": getpass.getuser()}))
    pair.up()
    pair.wait_empty()
    assert [record["exit_status"] for record in pair.records(1)] == ["7"]
    # Its shepherd is gone, so it must be reported as lost, and not started again.
    assert pair.records(2)[-1]["failed"].split()[0] == "19"


@each_release
@on_sqlite
def test_a_shepherd_answers_an_old_qrsh_as_it_did(release, pair):
    job = pair.blocker("-pe", "mpi", 2, "-l", "h=local1")
    until(lambda: list(pair.host_dir("").glob(f"*/sockets/job.{job}.1")))
    for frames, old in read_lines(release / "qrsh.jsonl"):
        assert not list(losses(old, recording.talk_to_shepherd(pair, job, frames))), frames
