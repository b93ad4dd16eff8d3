"""Opens pages of `kerntape report`, and prints a line of JSON for each with what happened."""

import argparse
import json
import socket
from pathlib import Path
from typing import Any

import chromium

WIDTH = 1280


def complaints(page: chromium.Page) -> dict[str, list[Any]]:
    """What the page has logged or thrown, and asked for, since the last call."""
    events, page.events = page.events, []
    logs = ("Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Log.entryAdded")
    requests = [it["params"] for it in events if it["method"] == "Network.requestWillBeSent"]
    urls = [it["request"]["url"] for it in requests if it["type"] != "Document"]
    return {
        "errors": [event["params"] for event in events if event["method"] in logs],
        "requests": [url for url in urls if not url.startswith("data:")],
    }


def mouse(page: chromium.Page, kind: str, x: float, y: float) -> None:
    button = "none" if kind == "hover" else "left"
    event = {"hover": "mouseMoved", "drag": "mouseMoved"}.get(kind, kind)
    held = int(kind in ("mousePressed", "drag"))
    page.call(
        "Input.dispatchMouseEvent", type=event, x=x, y=y, button=button, buttons=held, clickCount=1
    )


def use(page: chromium.Page) -> dict[str, Any]:
    """Points at each chart, and zooms into the flame graph and a timeline, as a reader would."""
    tips, zooms = {}, {}
    for section in page.evaluate("charted()"):
        x, y = page.evaluate(f"target('{section}')")
        mouse(page, "hover", x, y)
        tips[section] = page.evaluate("tip()")
        if section in ("flame", "timeline-0"):
            before = page.evaluate(f"shownRange('{section}')")
            end = x if section == "flame" else x + 40
            mouse(page, "mousePressed", x, y)
            if end != x:
                mouse(page, "drag", end, y)
            mouse(page, "mouseReleased", end, y)
            zooms[section] = page.evaluate(f"zoomed('{section}', {before})") / before
        mouse(page, "hover", 1, 1)
    return {"tips": tips, "zooms": zooms, "tables": page.evaluate("sortAndSearch()")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--use", action="store_true", help="also point, zoom, sort and search")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--screenshots", action="store_true", help="a PNG file beside each page")
    args = parser.parse_args()

    script = Path(__file__).with_suffix(".js").read_text()
    scheme = {"name": "prefers-color-scheme", "value": "dark" if args.dark else "light"}
    screen = {"width": WIDTH, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    with (
        socket.create_server(("127.0.0.1", 0)) as dead_end,
        chromium.page(f"http://127.0.0.1:{dead_end.getsockname()[1]}") as page,
    ):
        for domain in ("Runtime", "Log", "Network"):
            page.call(f"{domain}.enable")
        page.call("Emulation.setEmulatedMedia", features=[scheme])
        page.call("Emulation.setDeviceMetricsOverride", **screen)
        page.call("Emulation.setScrollbarsHidden", hidden=True)
        for path in args.pages:
            page.open(path.resolve().as_uri())
            page.evaluate(script)
            found = page.evaluate("look()")
            if args.screenshots:
                clip = {"x": 0, "y": 0, "width": WIDTH, "height": found["height"], "scale": 1}
                picture = page.screenshot(clip=clip, captureBeyondViewport=True)
                path.with_suffix(".png").write_bytes(picture)
            if args.use:
                found |= use(page)
            print(json.dumps(found | complaints(page)))


if __name__ == "__main__":
    main()
