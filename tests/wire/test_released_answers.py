"""Scripts read what the commands print, and hosts on an older release what the master answers."""

import difflib
import os
import re

import pytest

import internals
from staged import staged_cluster
from wire import recording
from wire.recording import RELEASES, UNIQUE_FIELDS, UNIQUE_REPLIES, losses, read_lines

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
# Name a new kind of request here, until a release has recorded it.
UNRELEASED_REQUESTS = {
    "delete_jobs",
    "alter_jobs",
    "resubmit_jobs",
    "qmod",
    "control_daemons",
    "enter",
    "list_history",
    "list_retries",
    "read_script",
    "reserve",
    "list_reservations",
    "delete_reservations",
    "plan_maintenance",
    "list_maintenance",
    "cancel_maintenance",
    "add_pool",
    "change_pool",
    "survey_pools",
    "start_hosts",
    "update_hosts",
    "list_pools",
    "summarise_job",
    "summarise_jobs",
    "list_job_changes",
    "list_ended_jobs",
    "list_usage",
    "list_capacity",
    "list_jobs_on_host",
    "list_shares",
    "who_am_i",
    "redeem_link",
    "check_login",
    "list_logins",
    "revoke_logins",
    "submit_once",
    "new_login",
}


def is_kept(command, old, new):
    """Byte for byte, except that our own hints may change, and JSON may gain fields."""
    old, new = (
        [line for line in each if not line.startswith("!gridlite: ")] for each in (old, new)
    )
    if "--json" not in command:
        return old == new
    (old_documents, old_rest), (new_documents, new_rest) = map(recording.split_json, (old, new))
    return old_rest == new_rest and not any(losses(old_documents, new_documents))


@each_release
@pytest.mark.timeout(900)  # it starts some 200 commands
def test_the_commands_print_what_they_did(release):
    session = (release / "session.txt").read_text()
    with staged_cluster() as cluster:
        steps, _ = recording.play(cluster, session)
    changed = [
        "\n".join([command, *difflib.unified_diff(old, new, release.name, "now", lineterm="")])
        for (command, old), (_, new) in zip(recording.steps_of(session), steps, strict=True)
        if not is_kept(command, old, new)
    ]
    assert not changed, "\n\n".join(changed)


@each_release
def test_old_clients_and_hosts_get_the_answers_that_they_did(release, tmp_path):
    """At the session's restart the master is given the release's own spool."""
    stored, changed = recording.unzipped(release / "spool.db.gz", tmp_path / "spool.db"), []

    def use_released_spool():
        for (kind, key), body in recording.records_in(cluster.spool).items():
            # The hosts' certificates are from this cluster.
            if kind in ("authority", "member"):
                sql = "UPDATE records SET body = ? WHERE kind = ? AND key = ?"
                recording.query(stored, sql, body, kind, os.fsencode(key))
        cluster.spool.write_bytes(stored.read_bytes())

    with staged_cluster() as cluster:
        for number, (event, old) in enumerate(read_lines(release / "wire.jsonl"), 1):
            new = recording.happen(cluster, event, use_released_spool)
            is_unique = len(event) == 4 and event[2] in UNIQUE_REPLIES
            found = losses(old, new, UNIQUE_FIELDS, only_types=is_unique)
            changed += [f"wire.jsonl:{number}: {event[:3]}: {loss}" for loss in found]
    assert not changed, "\n".join(changed)


def test_each_kind_of_request_has_a_recorded_answer():
    events = [event for release in RELEASES for event, _ in read_lines(release / "wire.jsonl")]
    recorded = {event[2] for event in events if event[0] == "ask"} - {"nonesuch"}
    assert recorded == internals.REQUESTS.keys() - UNRELEASED_REQUESTS


def test_a_request_for_devices_is_a_count_in_xml():
    with staged_cluster() as cluster:
        session = '@ ["connect", "node1", {"gpus": ["0"]}]\n'
        session += "alice@login$ qsub -l gpu=1 -b y true && qstat -xml -j 1"
        output = "".join(recording.play(cluster, session)[0][-1][1])
    assert re.search(r"<CE_name>gpu</CE_name>\| *<CE_valtype>1<", output), output
