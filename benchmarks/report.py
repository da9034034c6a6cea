"""How large a report is, and how long Chromium takes to open it and draw its charts.

python -m benchmarks.report DIR/report.html
"""

import shutil
import sys
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

OPENINGS = 5


def open_once(browser: Browser, path: Path) -> tuple[float, float]:
    """Seconds until every chart that is not folded away is drawn: by the clock, and of CPU."""
    page = browser.new_page(offline=True)
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    began = time.monotonic()
    page.goto(path.as_uri())
    page.wait_for_selector("body[aria-busy=false]")
    wall_s = time.monotonic() - began
    metrics = {it["name"]: it["value"] for it in session.send("Performance.getMetrics")["metrics"]}
    page.context.close()
    return wall_s, metrics["ThreadTime"]


def main() -> None:
    path = Path(sys.argv[1]).absolute()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        openings = [open_once(browser, path) for _ in range(OPENINGS)]
    wall_s, cpu_s = map(median, zip(*openings, strict=True))
    size_mb = path.stat().st_size / 1e6
    print(f"{size_mb:.1f} MB; drawn in {wall_s:.2f} s, with {cpu_s:.2f} CPU s on the page's thread")


if __name__ == "__main__":
    main()
