"""The table of methods, each with its access rule and its handler. Any other is refused."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from enum import Enum
from typing import Any, NamedTuple

from gridlite.errors import Busy, Denied, OutOfService, Refusal
from gridlite.gdi.codec import parse
from gridlite.gdi.frames import Frame, pack, unpack
from gridlite.gdi.message import Method, Reply, Request
from gridlite.gdi.messages.actions import ALTER, CONTROL_DAEMONS, DELETE, QMOD, RESUBMIT
from gridlite.gdi.messages.admin import (
    ADD_STANDBY,
    BACKUP,
    ENROL,
    EXAMINE_HOST,
    IMPORT_ACCOUNTING,
    NEW_TOKEN,
    PING,
    STATUS,
)
from gridlite.gdi.messages.config import (
    EDIT_CONFIG,
    PLAN_CONFIG,
    REPLACE_CONFIG,
    SHOW_CONFIG,
    WHOLE_CONFIG,
)
from gridlite.gdi.messages.history import LIST_HISTORY, LIST_RETRIES, READ_SCRIPT
from gridlite.gdi.messages.job_details import (
    DESCRIBE_JOBS,
    EXPLAIN_JOB,
    LIST_PENDING_REASONS,
    READ_OUTPUT,
)
from gridlite.gdi.messages.jobs import COUNT_TASKS, LIST_ACCOUNTING, LIST_JOBS, LIST_TASKS
from gridlite.gdi.messages.logins import (
    CHECK_LOGIN,
    LIST_LOGINS,
    NEW_LOGIN,
    REDEEM_LINK,
    REVOKE_LOGINS,
)
from gridlite.gdi.messages.overview import (
    LIST_CAPACITY,
    LIST_ENDED_JOBS,
    LIST_JOB_CHANGES,
    LIST_JOBS_ON_HOST,
    LIST_SHARES,
    LIST_USAGE,
    SUMMARISE_JOB,
    SUMMARISE_JOBS,
    WHO_AM_I,
)
from gridlite.gdi.messages.pools import (
    ADD_POOL,
    CHANGE_POOL,
    LIST_POOLS,
    START_HOSTS,
    SURVEY_POOLS,
    UPDATE_HOSTS,
)
from gridlite.gdi.messages.queues import LIST_HOSTS, LIST_QUEUES, LIST_QUOTAS
from gridlite.gdi.messages.reservations import (
    CANCEL_MAINTENANCE,
    DELETE_RESERVATIONS,
    LIST_MAINTENANCE,
    LIST_RESERVATIONS,
    PLAN_MAINTENANCE,
    RESERVE,
)
from gridlite.gdi.messages.submit import RETRY, SUBMIT, SUBMIT_ONCE
from gridlite.gdi.messages.waiting import AWAIT_START, ENTER, FOLLOW, WAIT
from gridlite.gdi.server.connection import in_background
from gridlite.model.jobs import Caller
from gridlite_master.core.config.resolved import ResolvedConfig
from gridlite_master.core.state.acl import is_manager, is_operator
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.handlers import (
    admin,
    backup,
    first_release,
    history,
    job_queries,
    jobs,
    logins,
    membership,
    migration,
    overview,
    pools,
    reservations,
    waiting,
)
from gridlite_master.handlers.call import Call
from gridlite_master.handlers.first_release import in_words
from gridlite_master.runtime.master import Master
from gridlite_master.spool.store import Damaged
from gridlite_master.views.capacity import list_capacity, list_jobs_on_host, list_shares
from gridlite_master.views.hosts import list_hosts
from gridlite_master.views.job_details import describe_jobs
from gridlite_master.views.job_summaries import list_usage, summarise_jobs
from gridlite_master.views.jobs import list_jobs
from gridlite_master.views.pending_reasons import list_obstacles
from gridlite_master.views.queues import list_queues
from gridlite_master.views.quotas import list_quotas
from gridlite_master.views.reservations import list_maintenance, list_reservations
from gridlite_master.views.tasks import list_tasks


class Access(Enum):
    """Who may make a request at all. Handlers check the rights over a single job or queue."""

    MEMBER = "any user of a host in the cluster"
    SUBMITTER = "any user of a submit or an admin host"
    JOB_CONTROL = "any user of a submit host"
    OPERATOR = "an operator or a manager, on an admin host"
    MANAGER = "a manager, on an admin host"


class Route(NamedTuple):
    method: Method[Any, Any]
    access: Access
    handler: Callable[[Call, Any], Any]
    # Such a request is done at most once, and answered when it is on disk.
    changes_state: bool = False
    # Refused as soon as the disk is nearly full. Other changes, such as qdel, may free space.
    is_new_work: bool = False
    # Its client is told if the spool keeps it waiting.
    reads_spool: bool = False


# The ways to make a Route. They are there so that mypy checks each handler against its method.
Handler = Callable[[Call, Request], Reply | Awaitable[Reply]]


def _query(method: Method[Request, Reply], access: Access, does: Handler[Request, Reply]) -> Route:
    return Route(method, access, does)


def _lookup(method: Method[Request, Reply], access: Access, does: Handler[Request, Reply]) -> Route:
    return Route(method, access, does, reads_spool=True)


def _view(
    method: Method[Request, Reply],
    access: Access,
    view: Callable[[Cluster, Caller, Request], Reply],
) -> Route:
    return Route(method, access, lambda call, request: view(call.cluster, call.caller, request))


def _change(method: Method[Request, Reply], access: Access, does: Handler[Request, Reply]) -> Route:
    return Route(method, access, does, changes_state=True)


def _work(method: Method[Request, Reply], access: Access, does: Handler[Request, Reply]) -> Route:
    return Route(method, access, does, changes_state=True, is_new_work=True)


_TABLE = (
    _work(SUBMIT, Access.JOB_CONTROL, jobs.submit),
    _work(SUBMIT_ONCE, Access.JOB_CONTROL, jobs.submit_once),
    _work(RESUBMIT, Access.JOB_CONTROL, jobs.resubmit),
    _work(RETRY, Access.JOB_CONTROL, jobs.retry),
    _change(DELETE, Access.JOB_CONTROL, jobs.delete),
    _change(ALTER, Access.JOB_CONTROL, jobs.alter),
    _change(QMOD, Access.SUBMITTER, jobs.modify),
    _query(WAIT, Access.SUBMITTER, waiting.wait),
    _query(FOLLOW, Access.SUBMITTER, waiting.follow),
    _query(AWAIT_START, Access.SUBMITTER, waiting.await_start),
    _lookup(ENTER, Access.JOB_CONTROL, waiting.enter),
    _lookup(LIST_HISTORY, Access.SUBMITTER, history.list_history),
    _lookup(LIST_RETRIES, Access.SUBMITTER, history.list_retries),
    _lookup(READ_SCRIPT, Access.SUBMITTER, history.read_script),
    _lookup(COUNT_TASKS, Access.SUBMITTER, job_queries.count_tasks),
    _lookup(EXPLAIN_JOB, Access.SUBMITTER, job_queries.explain_job),
    _lookup(READ_OUTPUT, Access.SUBMITTER, job_queries.read_output),
    _lookup(LIST_ACCOUNTING, Access.MEMBER, job_queries.list_accounting),
    _view(LIST_JOBS, Access.SUBMITTER, list_jobs),
    _view(DESCRIBE_JOBS, Access.SUBMITTER, describe_jobs),
    _view(LIST_TASKS, Access.SUBMITTER, list_tasks),
    _view(LIST_PENDING_REASONS, Access.SUBMITTER, list_obstacles),
    _view(LIST_QUEUES, Access.SUBMITTER, list_queues),
    _view(LIST_HOSTS, Access.SUBMITTER, list_hosts),
    _view(LIST_QUOTAS, Access.SUBMITTER, list_quotas),
    _lookup(SUMMARISE_JOB, Access.SUBMITTER, overview.summarise_job),
    _view(SUMMARISE_JOBS, Access.SUBMITTER, summarise_jobs),
    _query(LIST_JOB_CHANGES, Access.SUBMITTER, overview.list_job_changes),
    _lookup(LIST_ENDED_JOBS, Access.SUBMITTER, overview.list_ended_jobs),
    _view(LIST_USAGE, Access.SUBMITTER, list_usage),
    _view(LIST_CAPACITY, Access.SUBMITTER, list_capacity),
    _view(LIST_JOBS_ON_HOST, Access.SUBMITTER, list_jobs_on_host),
    _view(LIST_SHARES, Access.SUBMITTER, list_shares),
    _query(WHO_AM_I, Access.SUBMITTER, overview.who_am_i),
    _query(CHECK_LOGIN, Access.SUBMITTER, logins.check_login),
    _query(LIST_LOGINS, Access.SUBMITTER, logins.list_logins),
    _change(REVOKE_LOGINS, Access.SUBMITTER, logins.revoke_logins),
    _work(RESERVE, Access.JOB_CONTROL, reservations.reserve),
    _change(DELETE_RESERVATIONS, Access.JOB_CONTROL, reservations.delete_reservations),
    _view(LIST_RESERVATIONS, Access.SUBMITTER, list_reservations),
    _change(PLAN_MAINTENANCE, Access.OPERATOR, reservations.plan_maintenance),
    _change(CANCEL_MAINTENANCE, Access.OPERATOR, reservations.cancel_maintenance),
    _view(LIST_MAINTENANCE, Access.SUBMITTER, list_maintenance),
    _query(SHOW_CONFIG, Access.SUBMITTER, admin.show_config),
    _query(WHOLE_CONFIG, Access.SUBMITTER, admin.whole_config),
    _change(EDIT_CONFIG, Access.OPERATOR, admin.edit_config),
    _query(PLAN_CONFIG, Access.MANAGER, migration.plan_config),
    _change(REPLACE_CONFIG, Access.MANAGER, migration.replace_config),
    _work(IMPORT_ACCOUNTING, Access.MANAGER, migration.import_accounting),
    _work(ADD_POOL, Access.MANAGER, pools.add_pool),
    _change(CHANGE_POOL, Access.MANAGER, pools.change_pool),
    _query(LIST_POOLS, Access.SUBMITTER, pools.list_pools),
    _query(SURVEY_POOLS, Access.MANAGER, pools.survey_pools),
    _change(UPDATE_HOSTS, Access.MANAGER, pools.update_hosts),
    _query(STATUS, Access.MEMBER, admin.status),
    _query(PING, Access.MEMBER, admin.ping),
    _query(EXAMINE_HOST, Access.MANAGER, admin.examine_host),
    _change(CONTROL_DAEMONS, Access.MANAGER, admin.daemon_control),
    _query(BACKUP, Access.MANAGER, backup.backup),
    _change(ENROL, Access.MANAGER, membership.enrol),
    # These five change the state too, but their replies are secrets that must not be spooled.
    _lookup(NEW_LOGIN, Access.JOB_CONTROL, logins.new_login),
    _lookup(REDEEM_LINK, Access.SUBMITTER, logins.redeem_link),
    _query(START_HOSTS, Access.MANAGER, pools.start_hosts),
    _query(NEW_TOKEN, Access.MANAGER, membership.new_token),
    _query(ADD_STANDBY, Access.MANAGER, membership.add_standby),
    _work(first_release.RESUBMIT, Access.JOB_CONTROL, in_words(jobs.resubmit)),
    _change(first_release.DELETE, Access.JOB_CONTROL, in_words(jobs.delete)),
    _change(first_release.ALTER, Access.JOB_CONTROL, in_words(jobs.alter)),
    _change(first_release.QMOD, Access.SUBMITTER, in_words(jobs.modify)),
    _change(first_release.CONTROL_DAEMONS, Access.MANAGER, in_words(admin.daemon_control)),
)
ROUTES = {route.method.name: route for route in _TABLE}


async def handle(master: Master, caller: Caller, frame: Frame) -> object:
    if (route := ROUTES.get(frame.kind)) is None:
        raise Refusal(f"error: unknown request {frame.kind[:40]!r}", "is the master older?")
    master.fair_queue.check_room(caller.user)
    await master.fair_queue.acquire(caller.user)
    check_access(master.cluster.config, caller, route.access)
    call, request = Call(master, caller), parse(route.method.request, frame.body)
    if route.reads_spool:
        async with master.engine.unless_stalled():
            return await route.handler(call, request)
    if not route.changes_state:
        reply = route.handler(call, request)
        return await reply if inspect.isawaitable(reply) else reply
    key = f"{frame.id:x} {caller.user}"
    if key not in master.changes_under_way:
        change = master.changes_under_way[key] = in_background(_do_once(call, route, request, key))
        change.add_done_callback(lambda _: master.changes_under_way.pop(key))
    # Once begun, a change is finished even if its client goes away.
    async with master.engine.unless_stalled():
        reply = await asyncio.shield(master.changes_under_way[key])
    if isinstance(reply, Refusal):
        raise reply
    return reply


def check_access(config: ResolvedConfig, caller: Caller, access: Access) -> None:
    on_admin_host = caller.host in config.admin_hosts
    if caller.host not in config.submit_hosts:
        cure = f"an admin can allow it with `qconf -as {caller.host}`"
        if access in (Access.SUBMITTER, Access.JOB_CONTROL) and not on_admin_host:
            raise Denied(f'denied: host "{caller.host}" is neither submit nor admin host', cure)
        if access is Access.JOB_CONTROL:
            raise Denied(f'denied: host "{caller.host}" is not a submit host', cure)
    if access in (Access.OPERATOR, Access.MANAGER):
        if not on_admin_host:
            raise Denied(f'denied: host "{caller.host}" is no admin host', "see `qconf -sh`")
        if not (is_manager if access is Access.MANAGER else is_operator)(config, caller):
            raise Denied(f'denied: "{caller.user}" must be manager for this operation')


async def _do_once(call: Call, route: Route, request: object, key: str) -> object:
    engine, cluster = call.master.engine, call.cluster
    if key in cluster.reply_cache:
        reply = unpack(cluster.reply_cache[key][1])
    elif engine.unwritable_reason or (engine.unavailable_reason and route.is_new_work):
        is_damaged = isinstance(engine.spool_error, Damaged)
        until = "an admin runs `gridlite recover`" if is_damaged else "that ends"
        return OutOfService(
            f"error: {engine.unavailable_reason}", f"the master takes no new work until {until}"
        )
    elif not engine.backlog.has_room():
        engine.backlog.refuse()
        return Busy("the master's disk is not keeping up", 1000)
    else:
        try:
            reply = route.handler(call, request)
            reply = await reply if inspect.isawaitable(reply) else reply
        except Refusal as refusal:
            return refusal
        # With no await since the change, the two reach the disk in one commit.
        with engine.transaction():
            cluster.reply_cache[key] = cluster.uptime, pack(reply)
    await engine.durable()
    return reply
