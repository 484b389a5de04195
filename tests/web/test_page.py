"""Each view, in Chromium, against real daemons. Nothing here reloads the page to see a change."""

import re

import pytest
from playwright.sync_api import expect

from harness import GRIDLITE, PATIENCE, until

expect.set_options(timeout=PATIENCE * 1000)
MARKUP = "<img src=x onerror=alert(1)>"
VIEWS = "", "jobs", "submit", "hosts", "usage", "planned", "account"


@pytest.fixture
def visit(server, page):
    """Logs in by the printed link, and gives a function that goes to a view."""
    page.goto(server.link)
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()

    def go(address):
        page.goto(f"{server.url}/#/{address}")
        expect(page.locator("main[aria-busy=false] h1")).to_be_visible()
        return page.locator("main")

    return go


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_the_overview_follows_the_cluster(cluster, page, visit):
    assert "login" not in page.url
    expect(card(page, "Health")).to_contain_text("All is well")
    cluster.blocker("-pe", "smp", 3)
    cluster.blocker("-pe", "smp", 2)
    expect(card(page, "Slots")).to_contain_text(re.compile("3 of 4 in use.*2 waited for"))
    expect(card(page, "Slots").locator("path.area.running")).to_have_count(1)
    for slots, answer in ("1", "Yes"), ("2", "Not now"), ("5", "No single host"):
        card(page, "Is there room?").get_by_label("Slots").fill(slots)
        expect(card(page, "Is there room?")).to_contain_text(answer)
    cluster.kill("execd")
    expect(card(page, "Health")).to_contain_text("1 host in need of attention")
    expect(card(page, "Hosts")).to_contain_text("the master cannot reach its daemon")
    cluster.up()
    cluster.release()


def test_the_overview_knows_of_pools(cluster, page, visit):
    sizes = "--slots", 8, "--max-hosts", 1
    cluster.ok(GRIDLITE, "scale", "add", "big", "--command", "false", "true", *sizes)
    card(page, "Is there room?").get_by_label("Slots").fill("8")
    expect(card(page, "Is there room?")).to_contain_text("The pool big could start a host")
    cluster.blocker("-pe", "smp", 8)
    expect(card(page, "Health")).to_contain_text("could not be started: false exited with status 1")


def test_jobs_are_searched_sorted_and_acted_on_together(cluster, page, visit):
    expect(visit("jobs")).to_contain_text("You have no jobs yet")
    cluster.ok("qmod", "-d", "all.q")
    for number in range(60):
        name = f"{'keep' if number < 3 else 'drop'}{number:02}"
        cluster.ask("submit", {"spec": {"name": name, "command": "true", "binary": True}})
    names = page.locator("td.name")
    expect(names).to_have_count(50)
    press(page, "Next page")
    expect(names).to_have_count(10)
    press(page, "Name")
    expect(names.first).to_have_text("drop03")
    page.get_by_label("Search jobs").press_sequentially("DROP")
    expect(page.get_by_text("1–50 of 57")).to_be_visible()  # noqa: RUF001
    assert "search=DROP" in page.url
    page.get_by_label("Select this page").check()
    press(page, "Select all 57")
    expect(page.get_by_text("57 selected")).to_be_visible()
    press(page, "Hold")
    expect(page.get_by_role("button", name="held 57")).to_be_visible()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Cancel")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert len(cluster.json("qstat")["jobs"]) == 60
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("button", name="deleted 57")).to_be_visible()
    assert [job["state"] for job in cluster.json("qstat")["jobs"]] == ["qw"] * 3


def test_a_job_from_waiting_to_its_end(cluster, page, visit):
    cluster.blocker("-l", "h_rt=900")
    script = f"echo '{MARKUP}'; until [ -e more ]; do sleep 0.05; done; printf '1%%\\r\\033[1m9%%'"
    id = cluster.submit("-pe", "smp", 4, "-l", "m_mem_free=1G", cluster.script("wide", script))
    cluster.submit("-N", "later", "-hold_jid", id, "-b", "y", "true")
    visit(f"jobs/{id}")
    expect(card(page, "Why it waits")).to_contain_text(re.compile("may start in 1[45] min"))
    expect(card(page, "Related jobs")).to_contain_text(re.compile("later.*held"))
    press(page, "Change it to 3 of its 4 slots")
    expect(card(page, "Its output")).to_have_text(MARKUP)
    expect(card(page, "Use against request")).to_contain_text(re.compile("peak .* of 3 GiB"))
    (cluster.work / "more").touch()
    expect(card(page, "Its output")).to_have_text(f"{MARKUP} 9%")
    expect(card(page, "How it ended")).to_contain_text("succeeded")
    assert not page.locator("main img").count()
    expect(visit("jobs/999")).to_contain_text("There is no job 999")


def test_an_array_is_a_map_with_a_retry(cluster, page, visit):
    script = '[ -e mended ] || [ $SGE_TASK_ID != 7 ] || exit 2; echo "task $SGE_TASK_ID"'
    visit(f"jobs/{cluster.submit('-t', '1-12', cluster.script('sweep', script))}")
    cells = page.locator(".tasks i")
    expect(page.locator(".tasks .succeeded")).to_have_count(11)
    expect(cells.nth(6)).to_have_class("failed")
    cells.nth(4).click()
    expect(card(page, "Its output")).to_have_text("task 5")
    (cluster.work / "mended").touch()
    press(page, "Retry 1 exited with 2")
    expect(page.locator(".tasks .succeeded")).to_have_count(12)


def test_a_script_is_checked_as_it_is_typed_and_submitted(cluster, page, visit):
    visit("submit")
    checked = card(page, "Checked as you type")
    expect(checked).to_contain_text("There is room for it now")
    page.get_by_label("More options").press_sequentially("-l nonesuch=1")
    expect(checked).to_contain_text(re.compile("refused.*nonesuch"))
    page.get_by_label("More options").fill("-pe smp 99")
    expect(checked).to_contain_text("It can never run")
    page.get_by_label("More options").fill("")
    page.get_by_label("Folder to run in").fill(str(cluster.work))
    saved_on_windows = b"\xef\xbb\xbf#!/bin/sh\r\n#$ -N opened\r\necho done\r\n"
    file = {"name": "job.sh", "mimeType": "text/plain", "buffer": saved_on_windows}
    page.locator("input[type=file]").set_input_files(file)
    expect(checked).to_contain_text("opened")
    page.get_by_label("More options").press("Control+Enter")
    expect(card(page, "Its output")).to_have_text("done")
    assert (cluster.work / "opened.o1").read_bytes() == b"done\n"


def test_a_manager_drains_disables_and_clears(cluster, page, visit):
    def state():
        return cluster.json("qstat", "-f")["queues"][0]["state"]

    visit("hosts")
    press(page, f"Drain: {cluster.head}")
    expect(page.locator("tbody")).to_contain_text("drained")
    page.get_by_role("link", name=cluster.head, exact=True).click()
    expect(card(page, "Why it takes no jobs")).to_contain_text("drained")
    press(page, f"Undo drain: {cluster.head}")
    until(lambda: state() == "")
    press(page, f"Disable: all.q@{cluster.head}")
    until(lambda: state() == "d")
    cluster.set_queue(prolog=cluster.script("prolog", "exit 7"))
    cluster.submit("-b", "y", "true")
    press(page, f"Enable: all.q@{cluster.head}")
    expect(card(page, "Why it takes no jobs")).to_contain_text("prolog")
    cluster.set_queue(prolog="NONE")
    press(page, f"Clear errors: *@{cluster.head}")
    cluster.wait_empty()


def test_usage_and_plans(cluster, page, visit):
    expect(visit("usage")).to_contain_text("No job has ended in this period")
    expect(visit("planned")).to_contain_text("Nothing is planned")
    cluster.ok("qrsub", "-N", "course", "-a", "209901010000", "-d", 3600)
    plan = "--at", "+6h", "--for", "6h", "--reason", MARKUP
    cluster.ok(GRIDLITE, "maintenance", cluster.head, *plan)
    expect(page.locator(".timeline")).to_contain_text(re.compile(f"{re.escape(MARKUP)}.*course"))
    press(page, "Day")
    expect(page.locator(".track i")).to_have_attribute("style", re.compile(r"left: 2[45]"))
    cluster.output_of("sleep 1", "-l", "h_rt=600")
    cluster.blocker("-l", "h_rt=600")
    visit("usage?by=queue")
    expect(card(page, "Who has had what")).to_contain_text("all.q")
    expect(card(page, "Fair share")).to_contain_text(re.compile(r"\(you\)100%100%"))


def test_it_tells_when_the_master_or_the_server_is_away(cluster, server, page, visit):
    cluster.submit("-h", "-N", "kept", "-b", "y", "true")
    main = visit("jobs")
    cluster.kill("master")
    expect(page.get_by_role("alert")).to_contain_text("The master is away")
    expect(main).to_contain_text("kept")
    for address in VIEWS:
        page.goto(f"{server.url}/#/{address}")
        expect(page.get_by_role("alert")).to_contain_text("gridlite status")
    cluster.up()
    expect(card(page, "Logins and tokens")).to_contain_text("this one")
    expect(page.get_by_role("alert")).to_have_count(0)
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("The web server does not answer")


def test_an_expired_login_is_renewed_in_place(cluster, server, page, visit):
    visit("hosts")
    cluster.ok(GRIDLITE, "web", "revoke", "--all")
    expect(page.locator("main")).to_contain_text(re.compile("has expired.*gridlite web login"))
    page.get_by_label("paste the link").fill(cluster.ok(GRIDLITE, "web", "login", "--read-only"))
    press(page, "Log in")
    expect(page.get_by_role("heading", name="Hosts")).to_be_visible()
    expect(page.get_by_role("button", name="Drain")).to_have_count(0)
    expect(visit("submit")).to_contain_text("read-only")
    press(visit("account"), "Log out")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    page.goto(server.link)
    expect(page.locator("main")).to_contain_text("This link has been used")


def test_the_keyboard_is_enough_and_updates_keep_its_place(cluster, page, visit):
    def tab_to(name):
        target = page.get_by_role("link", name=name, exact=True).or_(page.get_by_label(name))
        expect(target).to_be_visible()
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                return target
        pytest.fail(f"Tab does not reach {name}")

    cluster.submit("-h", "-N", MARKUP.replace(" ", ""), "-b", "y", "true")
    tab_to("Jobs").press("Enter")
    expect(page.get_by_role("heading", name="Jobs")).to_be_focused()
    box = tab_to("Select job 1")
    page.keyboard.press("Space")
    cluster.submit("-h", "-N", "newer", "-b", "y", "true")
    expect(page.locator("td.name")).to_have_text(["newer", MARKUP.replace(" ", "")])
    expect(box).to_be_focused()
    expect(box).to_be_checked()
    page.keyboard.press("/")
    expect(page.get_by_label("Search jobs")).to_be_focused()


def test_every_view_fits_a_phone_and_follows_the_theme(cluster, server, page, visit):
    id = cluster.blocker("-N", "n" * 200, "-t", "1-50000", "-tc", 1)
    page.set_viewport_size({"width": 360, "height": 700})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for address in *VIEWS, f"jobs/{id}", f"hosts/{cluster.head}", "nonesuch":
        visit(address)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, address
    assert all(url.startswith(server.url) for url in asked)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 26)")
    press(page, "Use the light theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")
    cluster.ok("qdel", id)
