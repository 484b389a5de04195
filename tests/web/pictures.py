"""Makes a small cluster busy, and saves a picture of each view: light, dark and on a phone.

    PYTHONPATH=tests .venv/bin/python -m web.pictures DIRECTORY [SECONDS]

The charts show SECONDS of work. docs/web.png is overview-light.png.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from harness import GRIDLITE, Cluster
from web.serving import Server, chromium

TRAIN = """#!/usr/bin/python3
import time
kept = []
for epoch in range(1, 2000):
    kept.append(bytearray(b"x") * (2 << 20) if epoch < 150 else b"")
    end = time.time() + 0.1 + epoch % 17 / 50
    while time.time() < end:
        pass
    print(f"epoch {epoch:3}  loss {2 / epoch**0.4:.4f}", flush=True)
    time.sleep(0.6)
"""
ALIGN = """#!/bin/bash
echo "aligning sample $SGE_TASK_ID"
((SGE_TASK_ID % 41)) || { echo "reads_$SGE_TASK_ID.fq: truncated file" >&2; exit 2; }
((SGE_TASK_ID % 67)) || sleep 100
sleep $((4 + SGE_TASK_ID % 9))
"""
LOOKS = {
    "light": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "dark": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 390, "height": 800}, "color_scheme": "light"},
}


def make_busy(cluster, seconds):
    """Returns the addresses of the views."""
    cluster.add_complex("gpu gpu RSMAP <= YES HOST 0 0")
    for host in cluster.hosts[:3]:
        cluster.ok("qconf", "-mattr", "exechost", "complex_values", "gpu=4(a b c d)", host)
    for project in "genomics", "vision":
        cluster.ok("qconf", "-Aprj", cluster.script(project, f"#!\nname {project}\n"))

    def sleep(name, seconds, *flags):
        return cluster.submit("-N", name, *flags, "-b", "y", "sleep", seconds)

    flags = "-P", "vision", "-S", "/usr/bin/python3", "-pe", "smp", 2
    script = cluster.script("train.py", TRAIN)
    train = cluster.submit(*flags, "-l", "gpu=1,m_mem_free=256M,h_rt=900", script)
    cluster.submit("-N", "fetch-reference", "-b", "y", "no-such-program")
    sleep("index", 3, "-P", "genomics")
    cluster.ok(GRIDLITE, "drain", "--no-wait", cluster.hosts[-1])
    cluster.kill("execd", cluster.hosts[-2])
    time.sleep(seconds / 8)
    sleep("relax", seconds / 2, "-pe", "mpi", 16, "-l", "h_rt=600")
    time.sleep(seconds / 8)
    for number in range(4):
        sleep(f"finetune-{number}", 900, "-P", "vision", "-l", "gpu=2,m_mem_free=8G,h_rt=3600")
        time.sleep(seconds / 16)
    flags = "-P", "genomics", "-t", "1-1200", "-tc", 40, "-l", "h_rt=15,m_mem_free=1G"
    align = cluster.submit(*flags, cluster.script("align.sh", ALIGN))
    sleep("merge", 5, "-P", "genomics", "-hold_jid", align)
    time.sleep(seconds / 4)
    large = sleep("pretrain", 900, "-P", "vision", "-l", "gpu=4,m_mem_free=16G,h_rt=7200")
    sleep("sweep", 900, "-P", "vision", "-t", "1-6", "-l", "gpu=3,m_mem_free=4G,h_rt=7200")
    start = time.strftime("%Y%m%d%H%M", time.localtime(time.time() + 30 * 3600))
    cluster.ok("qrsub", "-N", "workshop", "-a", start, "-d", "9:00:00", "-pe", "mpi", 24)
    plan = "--at", "+4d", "--for", "14h", "--reason", "kernel upgrade"
    cluster.ok(GRIDLITE, "maintenance", *cluster.hosts[:6], *plan)
    time.sleep(seconds / 4)
    jobs = {"running": train, "array": align, "waiting": large, "failed": int(train) + 1}
    plain = "jobs", "submit", "hosts", "usage", "planned", "account"
    views = {"overview": "", "host": f"hosts/{cluster.hosts[0]}"} | {name: name for name in plain}
    return views | {name: f"jobs/{id}" for name, id in jobs.items()}


def take_pictures(server, views, directory):
    with chromium() as browser:
        for look, options in LOOKS.items():
            page = browser.new_page(locale="en-GB", **options)
            page.on("pageerror", print)
            page.goto(server.cluster.ok(GRIDLITE, "web", "login").strip())
            page.get_by_role("heading", name="Overview").wait_for()
            for name, address in views.items():
                page.goto(f"{server.url}/#/{address}")
                time.sleep(1)
                page.screenshot(path=directory / f"{name}-{look}.png", full_page=True)
            page.close()


def main(directory, seconds="120"):
    os.makedirs(directory, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder, hosts=12, slots=8)
        try:
            cluster.start()
            server = Server(cluster)
            take_pictures(server, make_busy(cluster, float(seconds)), Path(directory))
            server.stop()
        finally:
            cluster.run("qdel", "-u", "*")
            cluster.run(GRIDLITE, "up")
            cluster.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
