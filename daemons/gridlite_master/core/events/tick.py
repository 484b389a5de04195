"""What happens because time passes."""

import math

from gridlite_master.core.events.agenda import follow_agenda
from gridlite_master.core.events.preempt import on_preemption_tick
from gridlite_master.core.events.schedule import on_scheduler_tick
from gridlite_master.core.jobs.accounting import archive_blobs
from gridlite_master.core.jobs.readiness import wake_jobs
from gridlite_master.core.runs import failing_hosts
from gridlite_master.core.runs.finish import lose_host_part, may_rerun
from gridlite_master.core.runs.mail import mail_about
from gridlite_master.core.runs.queue_state import read_calendar, refresh_host, send_desired_state
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import Host, QueueInstance
from gridlite_master.core.state.jobs import Run

# Well over the time for which clients repeat a request.
REPLY_CACHE_SECONDS = 300
MAX_CACHED_REPLIES = 200_000
SUBMIT_KEY_SECONDS = 86400
MAX_SUBMIT_KEYS = 200_000
LOGIN_TICKS = 60
# How long a run whose script has ended waits for another host: enough for an execd to restart.
LAST_REPORT_SECONDS = 30
SMALLEST_CLOCK_STEP = 5


def on_tick(cluster: Cluster) -> None:
    """Called about once a second."""
    _follow_the_clock(cluster)
    wake_jobs(cluster)
    follow_agenda(cluster)
    archive_blobs(cluster)
    for instance in cluster.queue_index.with_calendars:
        if read_calendar(cluster, instance):
            refresh_host(cluster, instance.host)
    for instance in cluster.queue_index.with_suspend_thresholds:
        _throttle(cluster, instance)
    for name in sorted(cluster.down_hosts):
        _give_up_lost_runs(cluster, cluster.hosts[name])
    failing_hosts.on_tick(cluster)
    on_preemption_tick(cluster)
    _expire(cluster)
    cluster.ticks += 1
    on_scheduler_tick(cluster)


def _follow_the_clock(cluster: Cluster) -> None:
    """If the wall clock has been set back, so are the deadlines that stand for a duration."""
    offset = cluster.now - cluster.uptime
    step, cluster.clock_offset = cluster.clock_offset - offset, offset
    if step < SMALLEST_CLOCK_STEP:
        return
    for run in cluster.runs.values():
        run.ends_at -= step
        if preemption := run.record.preemption:
            run.record.preemption = preemption._replace(deadline=preemption.deadline - step)
    cluster.timeline.count_runs_again()
    cluster.agenda.next_event = -math.inf
    for digest, token in list(cluster.tokens.items()):
        cluster.tokens[digest] = token._replace(expires_at=token.expires_at - step)
    for reservation in cluster.reservations.values():
        reservation.is_void = True


def _throttle(cluster: Cluster, instance: QueueInstance) -> None:
    """Suspends the newest jobs, a few at a time, while over a threshold; then resumes them."""
    settings, over = instance.settings, bool(instance.suspend_alarms)
    if instance.throttled_at and cluster.uptime - instance.throttled_at < settings.suspend_interval:
        return
    here = [run for run in instance.host.runs.values() if run.master_grant.queue == instance.queue]
    runs = [
        r for r in here if r.record.throttled != over and r.master_grant.host == instance.host.name
    ]
    for run in (runs[::-1] if over else runs)[: settings.nsuspend]:
        instance.throttled_at = cluster.uptime
        run.record.throttled = over
        send_desired_state(cluster, run)
        mail_about(cluster, run, "s", "Suspended" if over else "Resumed")


def _give_up_lost_runs(cluster: Cluster, host: Host) -> None:
    """A run on a silent host may be alive and well, so it is kept unless there is reason not to."""
    settings = cluster.config.settings
    overdue = cluster.uptime - host.down_since - settings.max_unheard
    for run in [run for run in host.runs.values() if not run.record.hosts[host.name].ended]:
        rerun = 0 < settings.reschedule_unknown < overdue and may_rerun(cluster, run)
        if (overdue > 0 and run.is_stopping) or rerun or _is_missed_by_script(cluster, run, host):
            lose_host_part(cluster, run, host.name, f"host {host.name} stopped answering")


def _is_missed_by_script(cluster: Cluster, run: Run, host: Host) -> bool:
    """Whether a parallel job has waited long enough for one of its other hosts.

    Only the time in which its script's host was up counts. While both are silent, the fault may
    well be in the master's own network.
    """
    if (connected_at := cluster.connected_at.get(run.master_grant.host)) is None:
        return False
    silent = cluster.uptime - max(host.down_since, connected_at)
    max_unheard = cluster.config.settings.max_unheard
    if run.record.result:
        return silent > min(max_unheard, LAST_REPORT_SECONDS)
    return silent > max_unheard and cluster.config.pes[run.record.pe].control_slaves


def _expire(cluster: Cluster) -> None:
    reply_cache = cluster.reply_cache
    while reply_cache:
        key, (answered_at, _) = next(iter(reply_cache.items()))
        if (
            cluster.uptime - answered_at < REPLY_CACHE_SECONDS
            and len(reply_cache) <= MAX_CACHED_REPLIES
        ):
            break
        del reply_cache[key]
    for digest, token in list(cluster.tokens.items()):
        if token.expires_at < cluster.now:
            del cluster.tokens[digest]
    while cluster.submit_keys:
        key, kept = next(iter(cluster.submit_keys.items()))
        is_recent = cluster.now - kept.made_at < SUBMIT_KEY_SECONDS
        if is_recent and len(cluster.submit_keys) <= MAX_SUBMIT_KEYS:
            break
        del cluster.submit_keys[key]
    for digest, login in list(cluster.logins.items()) if cluster.ticks % LOGIN_TICKS == 0 else ():
        if login.expires_at < cluster.now:
            del cluster.logins[digest]
