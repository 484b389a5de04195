"""qhost: shows the execution hosts, with their resources, queues and jobs."""

from __future__ import annotations

from gridlite.text import printable
from gridlite_cli.flags import Flag, print_help, table, wants_help
from gridlite_cli.reports import job_rows, markup
from gridlite_cli.reports import options as reading
from gridlite_cli.reports.job_table import JobTable
from gridlite_cli.reports.printing import print_lines
from gridlite_cli.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from gridlite_cli.reports.job_rows import Row
    from gridlite_cli.reports.options import Options

USAGE = "qhost [options]"
FLAGS = table(
    Flag("-F", "[resource,...]", "add what is left of these resources, or of all"),
    Flag("-h", "host,...", "only these hosts or host groups"),
    Flag("-help", "", "print this help"),
    Flag("-j", "", "add each host's jobs"),
    Flag("-l", "resource=value,...", "only hosts that offer these, whatever is in use"),
    Flag("-ncb", "", "leave out the sockets, cores and threads"),
    Flag("-q", "", "add each host's queues"),
    Flag("-u", "user,...", "like -j, with the jobs of these users alone"),
    Flag("-xml", "", "print XML"),
    Flag("--json", "", "print JSON"),
)

# By load value, its column's title and format.
_COLUMNS = {
    "arch": ("ARCH", "<12.12"), "num_proc": ("NCPU", ">4"),
    "m_socket": ("NSOC", ">4"), "m_core": ("NCOR", ">4"), "m_thread": ("NTHR", ">4"),
    "load_avg": ("LOAD", ">5"), "mem_total": ("MEMTOT", ">7"), "mem_used": ("MEMUSE", ">7"),
    "swap_total": ("SWAPTO", ">7"), "swap_used": ("SWAPUS", ">7"),
}  # fmt: skip


def main(arguments: list[str]) -> int:
    if wants_help(arguments):
        return print_help(USAGE, FLAGS)
    options = reading.read("qhost", FLAGS, arguments, "error: ")
    hosts = _fetch(Session(), options)
    columns = [name for name in _COLUMNS if "-ncb" not in options or not name.startswith("m_")]
    if "--json" in options:
        _json(hosts)
    else:
        print_lines((_xml if "-xml" in options else _text)(hosts, columns, options))
    return 0


def _fetch(session: Session, options: Options) -> list[Row]:
    request: dict[str, object] = {
        "hosts": options.names("-h"),
        "offering": options.requests("-l"),
        "resources": options.names("-F") if "-F" in options else None,
    }
    hosts = {host["name"]: host | {"queues": []} for host in session.pages("list_hosts", request)}
    shares = {}
    if "-j" in options or "-u" in options:
        request = {"users": options.names("-u") or ["*"], "stages": ["running", "suspended"]}
        request["detail"] = "--json" in options
        shares = job_rows.by_instance(session.pages("list_jobs", request), everywhere=True)
    for queue in session.pages("list_queues", {}) if shares or "-q" in options else ():
        if host := hosts.get(queue["host"]):
            jobs = list(job_rows.by_slot(shares.get(queue["name"], ())))
            host["queues"].append(queue | {"jobs": jobs, "runs": shares.get(queue["name"], ())})
    return list(hosts.values())


def _json(hosts: list[Row]) -> None:
    from gridlite_cli.qstat.as_json import job_item, queue_item, resource_values
    from gridlite_cli.reports.json_output import print_document

    print_document(
        hosts=(
            {name: host[name] for name in ("name", *_COLUMNS)}
            | {"resources": resource_values(host), "queues": [*map(queue_item, host["queues"])]}
            | {"jobs": [job_item(run) for queue in host["queues"] for run in queue["runs"]]}
            for host in hosts
        )
    )


def _cell(host: Row, name: str) -> str:
    value = host[name]
    if value is None or isinstance(value, str):
        return value or "-"
    if name == "load_avg":
        return f"{value:.2f}"
    if not name.startswith(("mem", "swap")):
        return f"{value:.0f}"
    for letter, size in ("T", 1 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10):
        if value >= size:
            return f"{value / size:.1f}{letter}"
    return f"{value:.1f}"


def _text(hosts: list[Row], columns: list[str], options: Options) -> Iterator[str]:
    def line(first: str, cells: list[str]) -> str:
        padded = (format(cell, _COLUMNS[c][1]) for c, cell in zip(columns, cells, strict=True))
        return printable(f"{first:<23} {' '.join(padded)}")

    if hosts:
        titles = line("HOSTNAME", [_COLUMNS[name][0] for name in columns])
        yield from (titles, "-" * len(titles))
    with_queues = "-q" in options
    jobs = JobTable((), 0 if with_queues else 10, by_slot=True)
    heading = [] if with_queues else [f"   {each}" for each in jobs.heading()]
    for host in hosts:
        yield line(host["name"], [_cell(host, name) for name in columns])
        for position, each in enumerate(host.get("resources", ())):
            label = "    Host Resource(s):   " if options["-F"] and not position else ""
            yield printable(f"{label}   {each['source']}:{each['name']}={each['text']}")
        for queue in host["queues"]:
            if with_queues:
                slots = f"0/{queue['used']}/{queue['slots']}"
                yield f"   {queue['queue']:<20} {queue['type']:<5} {slots:<13} {queue['state']}"
            for job in queue["jobs"]:
                yield from (*heading, f"   {jobs.line(job)}")
                heading = []


def _xml(hosts: list[Row], columns: list[str], options: Options) -> Iterator[str]:
    def value(element: str, content: object, **attributes: object) -> str:
        return "   " + markup.leaf(markup.tag(element, "'", **attributes), content)

    def start(element: str, name: object) -> str:
        return " <{}>".format(markup.tag(element, "'", name=name))

    yield markup.DECLARATION
    yield f'<qhost xmlns:xsd="{markup.SCHEMAS}/qhost/qhost.xsd">'
    for host in hosts:
        yield start("host", host["name"])
        for name in columns:
            yield value("hostvalue", _cell(host, name), name=name.replace("arch", "arch_string"))
        for each in host.get("resources", ()):
            yield value("resourcevalue", each["text"], name=each["name"], dominance=each["source"])
        for queue in host["queues"]:
            if "-q" in options:
                yield start("queue", queue["queue"])
                for name, content in _queue_values(queue).items():
                    yield value("queuevalue", content, qname=queue["queue"], name=name)
                yield " </queue>"
            for job in queue["jobs"]:
                yield start("job", job["id"])
                # Grid Engine quotes this one number.
                priority = value("jobvalue", "@", jobid=job["id"], name="priority")
                yield priority.replace("@", f"'{job['priority']:f}'")
                for name, content in _job_values(job, "-q" not in options).items():
                    if content:
                        yield value("jobvalue", content, jobid=job["id"], name=name)
                yield " </job>"
        yield " </host>"
    yield "</qhost>"


def _queue_values(queue: Row) -> Row:
    return {
        "qtype_string": queue["type"],
        "slots_used": queue["used"],
        "slots": queue["slots"],
        "slots_resv": 0,
        "state_string": queue["state"],
    }


def _job_values(job: Row, with_queue: bool) -> Row:
    return {
        "qinstance_name": job["queue"],
        "job_name": job["name"],
        "job_owner": job["owner"],
        "job_state": job["state"],
        "start_time": job["time"],
        "queue_name": with_queue and job["queue"],
        "pe_master": job["role"],
        "taskid": job["tasks"],
    }
