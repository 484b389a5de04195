"""What to run for a job's script, for a task, and for the admin's hooks around them."""

import os
import re

from gridlite.gdi.messages.qrsh import PeTaskRequest
from gridlite.model.jobs import Pairs
from gridlite.model.runs import RunSpec
from gridlite.system.interpreter import python_command
from gridlite_shepherd import helpers, search_path
from gridlite_shepherd.helpers.one_log import STREAMS
from gridlite_shepherd.process.launch import NOWHERE, File, Launch, Stream
from gridlite_shepherd.setup.environment import JobEnvironment
from gridlite_shepherd.setup.paths import users_in

Streams = tuple[Stream, Stream, Stream]


def users_needed(run_spec: RunSpec) -> list[str]:
    """The owner, those who run its hooks, and those whose homes its paths name."""
    spec, settings, pe = run_spec.spec, run_spec.exec_settings, run_spec.pe
    hooks = [settings.prolog, settings.epilog, *((pe.start, pe.stop) if pe else ())]
    hooks += settings.suspend, settings.resume, settings.terminate
    hooks += run_spec.checkpointing.commands if run_spec.checkpointing else ()
    paths = [path for _, path in (*spec.shells, *spec.stdin, *spec.stdout, *spec.stderr)]
    runners = (_user_of(command) for command in hooks if command)
    return [run_spec.owner, *filter(None, runners), *users_in([spec.cwd, *paths])]


def job(env: JobEnvironment) -> Launch:
    checkpointing = env.run_spec.checkpointing
    if checkpointing and checkpointing.is_restart and checkpointing.restart_command:
        launch = hook(env, checkpointing.restart_command)
        launch.limits, launch.cpus = env.limits, env.bound_to
        launch.nice = env.run_spec.exec_settings.nice
        return launch
    spec, exec_settings = env.run_spec.spec, env.run_spec.exec_settings
    mode = exec_settings.shell_start_mode
    chosen = _for_host(env, spec.shells)
    shell = chosen or exec_settings.shell
    is_login_shell = os.path.basename(shell) in exec_settings.login_shells
    is_login = is_login_shell and not spec.container
    streams = _files(env, "")
    interpreter = the_shell = [shell]
    if spec.binary and not spec.use_shell:
        interpreter, operands, is_login = [spec.command], [*spec.arguments], False
    elif spec.binary:
        words = spec.command, *(word or "''" for word in spec.arguments)
        operands, is_login = ["-c", " ".join(words)], False
    elif mode == "script_from_stdin":
        operands, streams = ["-s", "--", *spec.arguments], (File(env.script), *streams[1:])
    else:
        operands = [env.script, *spec.arguments]
        first_line_counts = mode == "unix_behavior" or (mode == "auto" and not chosen)
        if first_line_counts and (named := _first_line(spec.script)):
            interpreter, is_login = named, False
        if is_login or interpreter[1:] in (["-l"], ["--login"]):
            binaries, is_own_copy = env.cell.binaries, bool(env.cell.only_host)
            operands[:0] = search_path.for_login_shell(interpreter[0], binaries, is_own_copy)

    environment = env.environment(shell)
    if streams[0] == File(env.script):
        environment["SGE_STDIN_PATH"] = _for_host(env, spec.stdin) or os.devnull
    if spec.container:
        arguments = _in_container(env, [*interpreter, *operands])
        return _as_owner(env, arguments[0], arguments, environment, env.cwd, streams)
    if exec_settings.starter:
        environment["SGE_STARTER_SHELL_PATH"] = shell
        environment["SGE_STARTER_SHELL_START_MODE"] = mode
        is_login = is_login or (is_login_shell and mode == "unix_behavior" and not spec.binary)
        environment["SGE_STARTER_USE_LOGIN_SHELL"] = str(is_login).lower()
        command = spec.command if spec.binary else env.script
        arguments = [*_hook_words(env, exec_settings.starter), command, *spec.arguments]
        return _as_owner(env, arguments[0], arguments, environment, env.cwd, streams)
    name = interpreter[0]
    if interpreter is the_shell:
        name = ("-" if is_login else "") + os.path.basename(shell)
    arguments = [name, *interpreter[1:], *operands]
    return _as_owner(env, interpreter[0], arguments, environment, env.cwd, streams)


def task(env: JobEnvironment, request: PeTaskRequest, streams: Streams) -> Launch:
    """For qrsh, with -inherit or without. With no command it is a login shell."""
    spec, shell = env.run_spec.spec, env.owner.shell
    environment = env.environment(shell, request.environment)
    words, use_shell = list(request.words), request.use_shell
    if request.host:
        environment["NSLOTS"] = str(env.run_spec.slots_here)
    elif spec.command and request.purpose != "exec":
        words = [env.script if spec.script else spec.command, *spec.arguments]
        use_shell = spec.use_shell
    if request.terminal and request.terminal.kind:
        environment["TERM"] = request.terminal.kind
    if not words:
        program, arguments = shell, ["-" + os.path.basename(shell)]
    elif wrapper := environment.get("QRSH_WRAPPER"):
        program, arguments = wrapper, [wrapper, *words]
    elif use_shell:
        program, arguments = shell, [os.path.basename(shell), "-c", " ".join(words)]
    else:
        program, arguments = words[0], words
    if spec.container:
        arguments = _in_container(env, [program, *arguments[1:]])
        program = arguments[0]
    elif words and env.run_spec.exec_settings.starter:
        arguments = [*_hook_words(env, env.run_spec.exec_settings.starter), program, *arguments[1:]]
        program = arguments[0]
    cwd = environment["SGE_CWD_PATH"] = request.cwd or env.cwd
    launch = _as_owner(env, program, arguments, environment, cwd, streams)
    launch.has_terminal = request.terminal is not None
    return launch


def log_step(env: JobEnvironment, has_run: bool) -> Launch:
    """For --one-log. Before the task it only opens the log, so that a bad path costs no run."""
    words = ["/bin/sh", "-c", ":"]
    if has_run:
        words = [*_helper("one_log"), str(env.run_spec.key), *map(env.unlogged, STREAMS)]
    log = env.naming.one_log(_for_host(env, env.run_spec.spec.stdout))
    return Launch(
        program=words[0],
        arguments=words,
        environment={},
        owner=env.owner,
        cwd=env.cwd,
        streams=(NOWHERE, log, NOWHERE),
    )


def _helper(name: str) -> list[str]:
    return [*python_command(), f"{os.path.dirname(helpers.__file__)}/{name}.py"]


def _in_container(env: JobEnvironment, words: list[str]) -> list[str]:
    """A queue's starter_method is a program of the host's, and so stays outside."""
    starter = _hook_words(env, env.run_spec.exec_settings.starter)
    return [*starter, *_helper("container"), env.run_spec.spec.container, *words]


def hook(env: JobEnvironment, command: str, of_pe: bool = False, job_pid: int = 0) -> Launch:
    """Runs as the job's owner unless it begins with USER@. Raises KeyError for an unknown user."""
    user = _user_of(command)
    arguments = _hook_words(env, command.removeprefix(f"{user}@"), job_pid)
    other = None if user in ("", env.owner.name) else env.users[user]
    shell = env.run_spec.exec_settings.shell
    return Launch(
        program=arguments[0],
        arguments=arguments,
        environment=env.safe_environment(other) if other else env.environment(shell),
        owner=env.owner,
        runs_as=other,
        cwd=env.cwd,
        streams=(NOWHERE, *_files(env, "p" if of_pe else "")[1:]),
        limits=env.host_limits,
    )


def checkpoint_hook(env: JobEnvironment, command: str, job_pid: int) -> Launch:
    """What it prints is not the job's output, which may be data. Its errors go with the job's."""
    launch = hook(env, command, job_pid=job_pid)
    launch.streams = NOWHERE, NOWHERE, launch.streams[2] or launch.streams[1]
    return launch


def _user_of(command: str) -> str:
    user, at, _ = command.partition("@")
    return user if at and "/" not in user and " " not in user else ""


def _as_owner(
    env: JobEnvironment,
    program: str,
    arguments: list[str],
    environment: dict[str, str],
    cwd: str,
    streams: Streams,
) -> Launch:
    if "PWD" in environment or env.run_spec.spec.cwd:
        environment["PWD"] = cwd
    return Launch(
        program=program,
        arguments=arguments,
        environment=environment,
        owner=env.owner,
        cwd=cwd,
        streams=streams,
        limits=env.limits,
        nice=env.run_spec.exec_settings.nice,
        cpus=env.bound_to,
    )


def _first_line(script: bytes) -> list[str]:
    """The interpreter of a #! line and its one argument. A BOM or a CR does not spoil it."""
    line = script.removeprefix(b"\xef\xbb\xbf").partition(b"\n")[0]
    return os.fsdecode(line[2:]).strip().split(None, 1) if line.startswith(b"#!") else []


def _for_host(env: JobEnvironment, paths: Pairs) -> str:
    by_host = dict(paths)
    return env.naming.expand(by_host.get(env.run_spec.host) or by_host.get("", ""))


def _files(env: JobEnvironment, prefix: str) -> Streams:
    spec = env.run_spec.spec
    if spec.transport:
        return NOWHERE, NOWHERE, NOWHERE
    stdout = env.naming.output(_for_host(env, spec.stdout), f"{prefix}o")
    stderr = env.naming.output(_for_host(env, spec.stderr), f"{prefix}e")
    if spec.one_log:
        stdout, stderr = (File(env.unlogged(stream)) for stream in STREAMS)
    stdin = File(_for_host(env, spec.stdin) or os.devnull)
    return stdin, stdout, None if spec.merge_streams else stderr


def pseudo_variables(env: JobEnvironment) -> dict[str, object]:
    """What $NAME stands for in a hook's command."""
    run_spec = env.run_spec
    spec = run_spec.spec
    values: dict[str, object] = {
        "host": run_spec.host,
        "job_owner": env.owner.name,
        "job_id": run_spec.key.job,
        "ja_task_id": run_spec.key.task if spec.array else 0,
        "job_name": spec.name,
        "queue": run_spec.queue,
        "processors": "UNDEFINED",
        "sge_root": env.cell.root,
        "sge_cell": env.cell.name,
        "pe": run_spec.pe.name if run_spec.pe else "none",
        "pe_hostfile": env.hostfile,
        "pe_slots": sum(grant.slots for grant in run_spec.grants),
        "stdin_path": _for_host(env, spec.stdin) or os.devnull,
        "stdout_path": _for_host(env, spec.stdout) or env.cwd,
        "stderr_path": _for_host(env, spec.stderr) or env.cwd,
        "merge_stderr": int(spec.merge_streams),
    }
    if checkpointing := run_spec.checkpointing:
        values |= {"ckpt_dir": checkpointing.directory, "ckpt_signal": checkpointing.signal}
    return values


def _hook_words(env: JobEnvironment, command: str, job_pid: int = 0) -> list[str]:
    """Split before variables are replaced, and not by a shell, so a job's name stays a word."""
    values = pseudo_variables(env) | {"job_pid": job_pid}
    words = re.findall(r""""([^"]*)"|'([^']*)'|(\S+)""", command)
    return [
        re.sub(r"\$(\w+)", lambda name: str(values.get(name[1], name[0])), "".join(word))
        for word in words
    ]
