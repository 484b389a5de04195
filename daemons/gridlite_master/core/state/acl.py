"""Who may do what."""

from collections.abc import Iterable

from gridlite.gdi.messages.overview import Role
from gridlite.model.jobs import Caller
from gridlite_master.core.config.resolved import AccessLists, ResolvedConfig
from gridlite_master.core.state.jobs import Job
from gridlite_master.core.state.scheduling import FairShareUsage


def is_manager(config: ResolvedConfig, caller: Caller) -> bool:
    """Root on any host can claim to be anyone, so these rights count from admin hosts alone."""
    return caller.host in config.admin_hosts and (caller.user in config.managers or caller.uid == 0)


def is_operator(config: ResolvedConfig, caller: Caller) -> bool:
    on_admin_host = caller.host in config.admin_hosts
    return is_manager(config, caller) or (on_admin_host and caller.user in config.operators)


def role_of(config: ResolvedConfig, caller: Caller) -> Role:
    if is_manager(config, caller):
        return "manager"
    return "operator" if is_operator(config, caller) else "user"


def controls(config: ResolvedConfig, caller: Caller, job: Job) -> bool:
    return caller.user == job.owner.user or is_operator(config, caller)


def may_read(config: ResolvedConfig, caller: Caller, job: Job) -> bool:
    """Its script and its environment, which may hold secrets."""
    return caller.user == job.owner.user or is_manager(config, caller)


def is_listed(
    config: ResolvedConfig, names: Iterable[str], user: str, groups: Iterable[str]
) -> bool:
    lists = (config.access_lists[name] for name in names if name in config.access_lists)
    return any(user in each.users or not each.groups.isdisjoint(groups) for each in lists)


def admits_user(
    config: ResolvedConfig, access: AccessLists, user: str, groups: Iterable[str]
) -> bool:
    if access.xuser_lists and is_listed(config, access.xuser_lists, user, groups):
        return False
    return not access.user_lists or is_listed(config, access.user_lists, user, groups)


def admits_project(access: AccessLists, project: str) -> bool:
    if project in access.xprojects:
        return False
    return not access.projects or project in access.projects


def department_of(config: ResolvedConfig, owner: Caller | FairShareUsage) -> str:
    for name, each in config.access_lists.items():
        if each.is_department and is_listed(config, [name], owner.user, owner.groups):
            return name
    return "defaultdepartment"
