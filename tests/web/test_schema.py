"""schemathesis makes requests from the API's own schema, and checks the answers against it."""

import os
import subprocess
import sys
from pathlib import Path

from harness import GRIDLITE

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,negative_data_rejection,ignored_auth,unsupported_method"
)
# Ids of real jobs, so that requests get further than "not found". Nothing that is generated can
# run, as there is a quota of no slots.
CONFIGURATION = """
[dictionaries.jobs]
values = [1, 2, 3, 4, 5]
[dictionaries.names]
values = ["{host}", "all.q", "*"]
[parameters]
"query.seconds" = 0
[[operations]]
include-path-regex = "/jobs/\\\\{{id\\\\}}"
parameters = {{ "path.id" = {{ dictionary = "jobs", probability = 0.8 }} }}
[[operations]]
include-path-regex = "\\\\{{name\\\\}}"
parameters = {{ "path.name" = {{ dictionary = "names", probability = 0.6 }} }}
[[operations]]
include-path = "/api/v1/cluster/trend"
parameters = {{ "query.seconds" = 3600 }}
"""


def test_no_server_error_and_no_mismatch(cluster, server):
    cluster.run("qsub", "-cwd", "-sync", "y", "-t", "1-4", "-b", "y", "test $SGE_TASK_ID != 2")
    running = cluster.blocker("-l", "h_rt=900,m_mem_free=1G")
    cluster.wait_state(running, "r")
    cluster.wait_state(cluster.submit("-o", "/nonesuch/x", "-b", "y", "true"), "Eqw")
    cluster.submit("-pe", "smp", 4, "-b", "y", "true")
    cluster.submit("-hold_jid", running, "-t", "1-9", "-b", "y", "true")
    cluster.ok("qrsub", "-a", "209901010000", "-d", 60)
    cluster.ok(GRIDLITE, "maintenance", cluster.head, "--at", "+9d")
    cluster.ok(
        "qconf",
        "-Arqs",
        cluster.script("rqs", "#!\n{\nname closed\nenabled true\nlimit to slots=0\n}\n"),
    )
    (cluster.work / "schemathesis.toml").write_text(CONFIGURATION.format(host=cluster.head))
    command = [
        *(Path(sys.executable).parent / "schemathesis", "run", f"{server.url}/api/v1/openapi.json"),
        *("--header", f"Authorization: Bearer {server.token()}", "--checks", CHECKS),
        *("--max-examples", os.environ.get("SCHEMA_EXAMPLES", "15"), "--seed", "1", "--no-color"),
        *("--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"),
    ]
    # Reading comes first, while the jobs are still there. Logging out comes last.
    for chosen in (
        ("--include-method", "GET"),
        ("--exclude-method", "GET", "--exclude-path-regex", "logout|tokens"),
        ("--exclude-method", "GET", "--include-path-regex", "logout|tokens"),
    ):
        done = subprocess.run([*command, *chosen], cwd=cluster.work, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    cluster.ok("qdel", "-u", "*")
