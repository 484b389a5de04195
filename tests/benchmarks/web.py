"""The web page on a large cluster. docs/performance.md has the method.

python -m benchmarks.web
"""

import asyncio
import contextlib
import random
import re
import statistics
import subprocess
import time

import httpx
import psutil
import uvloop

from benchmarks.fleet import fleet_of
from benchmarks.scale import NEW_PROCESS, row
from benchmarks.workload import SLOTS, Workload
from harness import GRIDLITE
from web.serving import chromium

PAGES, POLL_SECONDS, QSUB_SECONDS = 50, 2, 10
# Runs that end, and others that start, in each second.
TURNOVER = 50
# Playwright's own waiting looks only every half second, after the first few times.
AWAIT_ELEMENT = """selector => new Promise(
    (found) => setInterval(() => document.querySelector(selector) && found(), 10))"""


def output_of(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


def time_views(url, views):
    """By view, the seconds from a reload with a cold cache until it shows its data."""
    seconds = {}
    with chromium() as browser:
        page = browser.new_page()
        page.goto(output_of(GRIDLITE, "web", "login"))
        page.wait_for_selector(".map")
        for address, selector in views.items():
            times = []
            for _ in range(3):
                page.goto("about:blank")
                began = time.monotonic()
                page.goto(f"{url}/#/{address}", wait_until="commit")
                page.evaluate(AWAIT_ELEMENT, selector)
                times.append(time.monotonic() - began)
            seconds[address] = max(times)
    return seconds


async def _poll(url, token, paths, paced=()):
    """What an open page asks for, without the browser, whose own work would fill this machine."""
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx.AsyncClient(base_url=f"{url}/api/v1", headers=headers, timeout=60) as client:
        await asyncio.sleep(random.uniform(0, POLL_SECONDS))
        due_at = dict.fromkeys(paced, 0)
        while True:
            for response in await asyncio.gather(*map(client.get, paths)):
                response.raise_for_status()
            for path in [path for path in paced if due_at[path] < time.monotonic()]:
                took = (await client.get(path)).raise_for_status().elapsed.total_seconds()
                # As in the page's paced.js.
                due_at[path] = time.monotonic() + min(120, max(5, 1000 * (took - 0.02)))
            await asyncio.sleep(POLL_SECONDS)


def requests_of_job_view(job):
    path = f"jobs/{job['id']}"
    return [f"jobs?user=*&id={job['id']}", f"{path}/usage", f"{path}/output"], [path, f"{path}/why"]


def keep_pages_open(url, token, pages):
    async def all_of_them():
        await asyncio.gather(*(_poll(url, token, *each) for each in pages))

    uvloop.run(all_of_them())


def time_qsub(qsub):
    times, deadline = [], time.monotonic() + QSUB_SECONDS
    while (began := time.monotonic()) < deadline:
        output_of(qsub, "-h", "-b", "y", "true")
        times.append(time.monotonic() - began)
        time.sleep(0.02)
    return times[5:]


async def turn_over_steadily(fleet):
    while True:
        key, links = fleet.running.popitem(last=False)
        for link in links:
            link.end(key)
        await asyncio.sleep(1 / TURNOVER)


@contextlib.contextmanager
def web_server():
    server = subprocess.Popen([GRIDLITE, "web", "--port", "0"], stdout=subprocess.PIPE, text=True)
    try:
        link = next(line for line in server.stdout if "http" in line)
        yield psutil.Process(server.pid), re.search("http://[^/]+", link)[0]
    finally:
        server.terminate()
        server.communicate()


def measure(fleet):
    qsub, token = f"{fleet.cell.binaries}/qsub", output_of(GRIDLITE, "web", "login", "--token")
    began = time.monotonic()
    with web_server() as (server, url):

        def jobs(**query):
            headers = {"Authorization": f"Bearer {token}"}
            query |= {"user": "*", "limit": 1000}
            return httpx.get(f"{url}/api/v1/jobs", params=query, headers=headers, timeout=60).json()

        row(
            f"Web: from its start to a list of {jobs()['total']:,} jobs (s)",
            f"{time.monotonic() - began:.1f}",
        )
        waiting, running = jobs(state="waiting")["jobs"], jobs(state="running")["jobs"]
        array = next(job["id"] for job in running + waiting if job["is_array"])
        views = {
            "": ".map",
            "jobs?user=*": "td.name",
            "jobs?user=*&search=gather&sort=name": "td.name",
            f"jobs/{waiting[0]['id']}": ".why",
            f"jobs/{array}": ".tasks",
            "submit": "main .badge",
            "hosts": "tbody",
            "hosts/n7": "tbody",
            "usage": "tbody",
            "planned": ".timeline",
        }
        for address, seconds in time_views(url, views).items():
            row(f"Web: opening #/{address} (s)", f"{seconds:.2f}")
        kinds = (
            lambda _: [["cluster", "cluster/trend", "jobs?limit=1"]],
            lambda n: [[f"jobs?limit=50&user={waiting[n]['owner']}"]],
            lambda _: [["jobs?limit=50&user=*"]],
            lambda n: requests_of_job_view(waiting[n]),
            lambda n: requests_of_job_view(running[n]),
        )
        pages = [kinds[number % len(kinds)](number) for number in range(PAGES)]
        times = {0: [], PAGES: []}
        # By turns, as this machine's speed drifts.
        for _ in range(3):
            times[0] += time_qsub(qsub)
            readers = NEW_PROCESS.Process(target=keep_pages_open, args=(url, token, pages))
            readers.start()
            time.sleep(8)
            times[PAGES] += time_qsub(qsub)
            assert readers.is_alive()
            readers.kill()
        for count, each in times.items():
            figures = statistics.median(each), statistics.quantiles(each, n=20)[-1]
            shown = ", ".join(f"{1000 * figure:.1f}" for figure in figures)
            row(f"Web: qsub with {count} open pages: median, 95% (ms)", shown)
        row("Web: the server's memory (MiB)", server.memory_info().rss >> 20)


async def main():
    workload = Workload(1000)
    async with fleet_of(1000, SLOTS, workload.configure) as fleet:
        fleet.ends_at_once, jobs = False, workload.jobs()
        for host, link in fleet.links.items():
            link.send("load", {"values": workload.load_of(host, random.Random(host))})
        plan = "n1", "--at", "+30d", "--for", "1h"
        await asyncio.to_thread(output_of, GRIDLITE, "maintenance", *plan)

        async def submit():
            for user, spec in jobs:
                await fleet.ask("submit", {"spec": spec}, user)

        await asyncio.gather(*(submit() for _ in range(32)))
        work = asyncio.create_task(turn_over_steadily(fleet))
        await asyncio.to_thread(measure, fleet)
        work.cancel()


if __name__ == "__main__":
    uvloop.run(main())
