"""One page of headless Chromium, driven through its DevTools pipe."""

import base64
import itertools
import json
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

PATIENCE_S = 300
NO_DESKTOP = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}


class Page:
    def __init__(self, pipe: socket.socket) -> None:
        self.pipe = pipe
        self.received = b""
        self.calls = 0
        self.events: list[Any] = []
        self.frame: dict[str, int] = {}
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")

    def open(self, url: str) -> None:
        self.call("Page.navigate", url=url)
        while self.receive().get("method") != "Page.loadEventFired":
            pass

    def enter_frame(self, origin: str) -> None:
        """Scripts then run in the frame from `origin`, which must be of the page's site."""
        self.call("Runtime.enable")
        for seen in itertools.count():
            while seen == len(self.events):
                self.receive()
            context = self.events[seen]["params"].get("context", {})
            if context.get("origin") == origin:
                self.frame = {"contextId": context["id"]}
                return

    def evaluate(self, script: str) -> Any:
        reply = self.call(
            "Runtime.evaluate",
            expression=script,
            awaitPromise=True,
            returnByValue=True,
            **self.frame,
        )
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["exceptionDetails"])
        return reply["result"].get("value")

    def screenshot(self, **params: Any) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot", **params)["data"])

    def call(self, method: str, **params: Any) -> Any:
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.pipe.sendall(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.calls:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def receive(self) -> Any:
        while b"\0" not in self.received:
            if not (more := self.pipe.recv(1 << 20)):
                raise EOFError("Chromium has exited")
            self.received += more
        message, self.received = self.received.split(b"\0", 1)
        parsed = json.loads(message)
        if "method" in parsed:
            self.events.append(parsed)
        return parsed


@contextmanager
def page(server: str, direct: str | None = None) -> Iterator[Page]:
    """`server` is the proxy for every address but `direct`, so the browser reaches nothing else."""
    bypassed = f";{urlsplit(direct).netloc}" if direct else ""
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE_S)
    with ours, TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = [
            "--headless",
            # The sandbox does not start as root, which CI is.
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
            "--window-size=1600,1200",
            f"--user-data-dir={profile}",
            f"--proxy-server={server}",
            f"--proxy-bypass-list=<-loopback>{bypassed}",
        ]
        # It reads requests from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4<&0 </dev/null >&2', "sh", *options]
        with theirs:
            browser = subprocess.Popen(command, stdin=theirs.fileno(), env=os.environ | NO_DESKTOP)
        try:
            yield Page(ours)
        finally:
            browser.terminate()
            browser.wait(PATIENCE_S)
