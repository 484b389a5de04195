"""Runs `gridlite web` on a test's cluster, and talks to it as a script or a browser would."""

import contextlib
import os
import re
import shutil
import signal

import httpx

from harness import GRIDLITE, PATIENCE, until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Without these, Chromium calls home.
QUIET_CHROMIUM = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


class Server:
    def __init__(self, cluster, *flags, prefix=(), **options):
        self.cluster = cluster
        self.output = cluster.folder / f"web.{os.urandom(4).hex()}"
        with self.output.open("w") as file:
            words = *prefix, GRIDLITE, "web", *(flags or ("--port", 0))
            self.process = cluster.popen(*words, stdout=file, stderr=file, **options)
        self.link = until(self._printed_address, "the server's address")
        self.url = self.link.partition("/#")[0]
        self._clients = []

    def _printed_address(self):
        assert self.process.poll() is None, self.output.read_text()
        text = self.output.read_text()
        is_complete = re.search(r"Ctrl-C|serves .*\n", text)
        return is_complete and re.search(r"https?://\S+", text)[0]

    def token(self, *flags, **options):
        return self.cluster.ok(GRIDLITE, "web", "login", "--token", *flags, **options).strip()

    def client(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = {"base_url": f"{self.url}/api/v1", "trust_env": False} | options
        self._clients.append(httpx.Client(headers=headers, timeout=PATIENCE, **options))
        return self._clients[-1]

    def stop(self):
        """Also checks that it ends by itself, and has logged no fault."""
        for client in self._clients:
            client.close()
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            assert self.process.wait(PATIENCE) == 0
        assert not re.search("Traceback|internal error", self.output.read_text()), (
            self.output.read_text()
        )


def ok(response):
    assert response.is_success, (response.status_code, response.text)
    return response.json()


def error_of(response):
    """The status and the code."""
    assert not response.is_success, response.text
    return response.status_code, response.json()["error"]["code"]


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_CHROMIUM)
        yield browser
        browser.close()
