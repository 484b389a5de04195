"""libdrmaa, through the Python `drmaa` package."""

import shutil
import sys

import pytest

from harness import GRIDLITE

PROGRAM = """
import os
import drmaa

with drmaa.Session() as session:
    template = session.createJobTemplate()
    template.remoteCommand, template.args = "/bin/sh", ["-c", "exit 5"]
    template.nativeSpecification, template.workingDirectory = "-shell n", os.getcwd()
    ended = session.wait(session.runJob(template), session.TIMEOUT_WAIT_FOREVER)
    print(ended.hasExited, ended.exitStatus, "cpu" in ended.resourceUsage)

    template.args = ["-c", "echo $SGE_TASK_ID"]
    template.outputPath = ":out." + drmaa.JobTemplate.PARAMETRIC_INDEX
    tasks = session.runBulkJobs(template, 1, 5, 2)
    session.synchronize(tasks, session.TIMEOUT_WAIT_FOREVER, True)
    print(*tasks)

    template.jobSubmissionState = drmaa.JobSubmissionState.HOLD_STATE
    held = session.runJob(template)
    print(session.jobStatus(held))
    session.control(held, drmaa.JobControlAction.TERMINATE)
    print(session.wait(held, session.TIMEOUT_WAIT_FOREVER).wasAborted)

    template.nativeSpecification = "-q nowhere.q"
    try:
        session.runJob(template)
    except drmaa.errors.DeniedByDrmException as error:
        print("nowhere.q" in str(error))
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_session_submits_waits_and_controls(cluster):
    library = cluster.ok(GRIDLITE, "drmaa").strip()
    said = cluster.ok(sys.executable, "-c", PROGRAM, env={"DRMAA_LIBRARY_PATH": library})
    assert said.splitlines() == ["True 5 True", "2.1 2.3 2.5", "user_on_hold", "True", "True"]
    assert cluster.read("out.3") == "3\n"


def test_without_a_compiler_it_says_how_to_get_the_library(cluster):
    result = cluster.run(GRIDLITE, "drmaa", env={"CC": "no-such-compiler"})
    assert result.returncode == 1 and "install a C compiler" in result.stderr
