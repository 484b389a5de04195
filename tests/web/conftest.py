import contextlib

import pytest

from web.serving import CHROMIUM, Server, chromium


@pytest.fixture
def serve(make_cluster):
    """Starts servers, which are stopped before their clusters are."""
    with contextlib.ExitStack() as stack:

        def start(cluster, *flags, **options):
            server = Server(cluster, *flags, **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def server(cluster, serve):
    return serve(cluster)


@pytest.fixture
def api(server):
    return server.client(server.token())


@pytest.fixture(scope="module")
def browser():
    """For one module only, as Playwright's event loop would disturb tests that have their own."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails the test if a script does, or if the security policy blocks anything."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        yield page
    assert not faults
