import asyncio
import contextlib
import tracemalloc

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridlite.errors import Busy, ProtocolError, Refusal
from gridlite.gdi.client import connect_unix
from gridlite.gdi.codec import parse
from gridlite.gdi.frames import MAX_FRAME, Decoder, encode
from gridlite.gdi.messages.submit import Submit
from gridlite.gdi.server.limits import Limits
from gridlite.gdi.server.listener import Listener, listen_unix
from gridlite.model.jobs import Caller, JobSpec
from gridlite_master.handlers.routes import ROUTES, Access, check_access
from gridlite_master.runtime.fair_queue import MAX_WAITING_PER_USER, FairQueue
from world import ALICE, MANAGER, World

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
any_text = st.binary().map(lambda data: data.decode(errors="surrogateescape"))
bodies = st.recursive(
    st.none() | st.integers(0, 1 << 63) | st.binary() | any_text,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def decode(data):
    decoder = Decoder()
    decoder.buffer += data
    return decoder.next_frame()


def framed(payload):
    return len(payload).to_bytes(4, "big") + payload


@seeded
@given(st.lists(bodies, max_size=3), st.integers(1, 9))
def test_frames_arrive_whole_however_the_stream_is_cut(sent, size):
    stream = b"".join(encode("kind", body) for body in sent)
    decoder, received = Decoder(), []
    for at in range(0, len(stream), size):
        decoder.buffer += stream[at : at + size]
        while frame := decoder.next_frame():
            received.append(frame.body)
    assert received == sent


@seeded
@given(st.binary(), st.integers(0, 30))
def test_a_garbled_frame_raises_only_a_protocol_error(noise, at):
    payload = encode("submit", {"spec": {"name": "job", "array": [1, 2, 3]}})[4:]
    with contextlib.suppress(ProtocolError):
        request = parse(
            Submit, decode(framed(payload[:at] + noise + payload[at + len(noise) :])).body
        )
        assert isinstance(parse(JobSpec, request.spec).name, str)


def test_oversized_deep_and_explosive_frames_are_refused_in_bounded_memory():
    with pytest.raises(ProtocolError, match="over the limit"):
        decode((MAX_FRAME + 1).to_bytes(4, "big"))
    with pytest.raises(ProtocolError, match="unreadable"):
        decode(framed(b"\x91" * 100_000))
    explosive = framed(msgpack.packb([[[]] * 1000] * 8000))
    tracemalloc.start()
    with pytest.raises(ProtocolError, match="items"):
        decode(explosive)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 << 20


def test_another_version_is_named():
    with pytest.raises(ProtocolError, match="version 9"):
        decode(framed(msgpack.packb([9, 0, 1, "kind", None, "more"])))


async def test_users_take_turns_and_one_users_backlog_is_bounded():
    turns, served = FairQueue(Limits()), []

    async def ask(user):
        turns.check_room(user)
        await turns.acquire(user)
        served.append(user)

    users = ["flood"] * (MAX_WAITING_PER_USER + 1) + ["other"]
    results = await asyncio.gather(*map(ask, users), return_exceptions=True)
    assert served.index("other") == 1
    assert [type(result) for result in results if result] == [Busy]


async def test_accepts_are_capped_per_cycle_and_pause_when_descriptors_run_out(tmp_path):
    listening, taken, cycles, attempts = listen_unix(str(tmp_path), "door"), [], [], []
    clients = [connect_unix(str(tmp_path), "door") for _ in range(40)]

    class Exhaustible:
        is_exhausted = True
        fileno, setblocking, close = listening.fileno, listening.setblocking, listening.close

        def accept(self):
            attempts.append(len(cycles))
            if self.is_exhausted:
                raise OSError(24, "Too many open files")
            return listening.accept()

    listener = Listener(server := Exhaustible(), taken.append, lambda: True)
    while len(taken) < 40:
        cycles.append(len(taken))
        server.is_exhausted = len(attempts) < 3
        await asyncio.sleep(0)
    listener.close()
    for connection in clients + taken:
        connection.close()
    assert attempts[1] - attempts[0] > 1 or attempts[2] - attempts[1] > 1
    assert sorted(set(cycles)) == [0, 16, 32]


def test_every_request_has_the_access_rule_that_it_should():
    by_rule = {rule: {kind for kind in ROUTES if ROUTES[kind].access is rule} for rule in Access}
    assert by_rule[Access.MANAGER] == {
        *("daemon_control", "new_token", "enrol", "add_standby", "backup", "examine_host"),
        *("control_daemons", "plan_config", "replace_config", "import_accounting"),
        *("add_pool", "change_pool", "survey_pools", "start_hosts", "update_hosts"),
    }
    assert by_rule[Access.JOB_CONTROL] == {
        *("submit", "resubmit", "retry", "delete", "alter"),
        *("resubmit_jobs", "delete_jobs", "alter_jobs", "reserve", "delete_reservations", "enter"),
        *("submit_once", "new_login"),
    }
    assert by_rule[Access.SUBMITTER] == {
        *("modify", "qmod", "wait", "follow"),
        *("await_start", "count_tasks", "explain_job", "read_output", "describe_jobs"),
        *("list_jobs", "list_tasks", "list_obstacles", "list_queues", "list_hosts", "list_quotas"),
        *("show_config", "whole_config", "list_reservations", "list_maintenance"),
        *("list_history", "list_retries", "read_script", "list_pools"),
        *("summarise_job", "summarise_jobs", "list_job_changes", "list_ended_jobs"),
        *("list_usage", "list_capacity", "list_jobs_on_host", "list_shares", "who_am_i"),
        *("redeem_link", "check_login", "list_logins", "revoke_logins"),
    }
    assert by_rule[Access.OPERATOR] == {"edit_config", "plan_maintenance", "cancel_maintenance"}
    assert by_rule[Access.MEMBER] == {"status", "ping", "list_accounting"}
    world = World()
    world.add_host("node", 1)
    config, root_elsewhere = world.cluster.config, Caller("root", 0, "root", 0, (), "node")
    check_access(config, MANAGER, Access.MANAGER)
    check_access(config, root_elsewhere, Access.SUBMITTER)
    for caller in ALICE, root_elsewhere:
        for rule in Access.MANAGER, Access.OPERATOR:
            with pytest.raises(Refusal, match="denied"):
                check_access(config, caller, rule)
