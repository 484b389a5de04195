"""The manual is true. The examples of admin.md are run by `make test-systemd`."""

import re
import sys
from pathlib import Path

import pytest

import compatibility_page
from gridlite_cli.launch import COMMANDS
from harness import GRIDLITE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = "jobs", "configuration", "scheduling", "migration", "tools"


def test_the_list_of_flags_and_settings_is_the_codes():
    assert compatibility_page.PAGE.read_text() == compatibility_page.up_to_date()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(make_cluster, name):
    cluster = make_cluster(hosts=2)
    text = (ROOT / f"docs/{name}.md").read_text()
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    for language, code in blocks:
        if "def test_" in code:
            (cluster.work / "test_example.py").write_text(code)
            cluster.ok(sys.executable, "-m", "pytest", "test_example.py")
        else:
            cluster.ok(*(["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]), code)
    cluster.run("qdel", "-u", "*")


def test_every_command_explains_itself_without_a_cluster(cluster):
    for command in COMMANDS:
        for flag in "-help", "--help":
            assert f"usage: {command}" in cluster.ok(command, flag, env={"SGE_ROOT": "/nowhere"})


def test_the_demo_runs(cluster):
    path = f"{Path(GRIDLITE).parent}:/usr/bin:/bin"
    assert "task 6 ran on local" in cluster.ok(ROOT / "docs/demo.sh", env={"PATH": path})
