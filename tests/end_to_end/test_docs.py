"""The manual is true. The examples of admin.md are run by `make test-systemd`."""

import re
import sys
from pathlib import Path

import pytest

import compatibility_page
import protocol_page
import states_page
from gridlite.errors import Refusal
from gridlite.gdi.frames import error_body
from gridlite.model.runs import Failure
from gridlite_cli.launch import COMMANDS
from harness import GRIDLITE

ROOT = Path(__file__).parents[2]
GENERATORS = compatibility_page, protocol_page, states_page
ERRORS = Refusal.__module__
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = (
    "jobs",
    "sweeps",
    "inside-jobs",
    "configuration",
    "scheduling",
    "migration",
    "reports",
    "tools",
    "verifiers",
    "job-classes",
    "reservations",
    "preemption",
    "web",
)


def _blocks(text, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("script", GENERATORS, ids=lambda script: script.__name__)
def test_generated_pages_agree_with_the_code(script):
    cure = f"run .venv/bin/python tests/{script.__name__}.py"
    assert script.PAGE.read_text() == script.up_to_date(), cure


def test_the_tables_of_codes_are_whole():
    errors = re.findall(r"^\| `(\w+)` \| `(\w+)` \|", protocol_page.PAGE.read_text(), re.MULTILINE)
    kinds = [Refusal, *(kind for kind in Refusal.__subclasses__() if kind.__module__ == ERRORS)]
    assert {(error_body(kind(""))[0], kind.code) for kind in kinds} <= set(errors)
    table = (ROOT / "docs/glossary.md").read_text().partition("## Failure codes")[2]
    listed = re.findall(r"\d+", " ".join(re.findall(r"^\| ([\d, ]+) \|", table, re.MULTILINE)))
    assert set(map(int, listed)) == set(Failure) - {Failure.NONE}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in _anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_paths_that_it_names_exist(page):
    tops = "gridlite|daemons|clients|tests|etc|docs|\\.ci"
    named = re.findall(rf"(?<![\w/.~-])(?:{tops})/[\w./-]*", page.read_text())
    assert [path for path in named if not (ROOT / path.rstrip(".")).exists()] == []


def test_the_tutorial_runs_and_prints_what_it_shows(make_cluster):
    cluster = make_cluster(hosts=2, slots=2)
    text = (ROOT / "docs/tutorial.md").read_text()
    printed = ""
    for language, block in _blocks(text, "sh|output"):
        if language == "sh":
            printed = cluster.ok("bash", "-ec", block)
        else:
            assert set(block.splitlines()) <= set(printed.splitlines())
    assert printed == "gridlite is down\n"


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(make_cluster, name):
    cluster = make_cluster(hosts=2)
    text = (ROOT / f"docs/{name}.md").read_text()
    blocks = _blocks(text, "sh|python")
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
    printed = cluster.ok(ROOT / "docs/demo.sh", env={"PATH": path})
    assert "task 6 ran on local" in printed and "/#login=" in printed
