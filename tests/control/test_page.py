"""The page in real Chromium."""

import pytest
from playwright.async_api import async_playwright

from swarmd.control import page
from swarmd.control.status import StatusReporter
from swarmd.runtime.clock import DAY
from swarmd.store import history, runs
from swarmd.store.budget import Charge
from tests.deploy.needs import program
from tests.support.clock import FakeClock
from tests.support.swarm import WAITS, goal_files

MARKUP = "</pre></td><img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>"
QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
LANES = {"review": {"cap": 2, "running": 1, "queued": 4}, "repair": {"cap": 1, "running": 0, "queued": 0}}


@pytest.fixture
async def tab():
    chromium = program("chromium", "chromium-browser")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield await browser.new_page(viewport={"width": 1280, "height": 900})
        await browser.close()


async def earlier_days(store, clock, caps):
    """Five days of paid runs, then a day without any."""
    for step in range(21):
        run = runs.NewRun(f"run-{step}", "prove", f"lemma-{step}", "claude")
        await store.run(history.note_pool, {"open": 9 - step % 7, "proved": step // 8})
        await store.run(runs.reserve, run, Charge(0.5 + step % 6, 0, 1), caps)
        clock.time += 200
        await store.run(runs.settle, run.id, None, outcome="proved" if step % 3 else "failed")
        clock.time += DAY / 4
    clock.time += DAY


async def test_the_page_shows_the_swarm_and_markup_stays_text(swarm, tab, tmp_path, monkeypatch):
    async def with_lanes(*arguments, status=StatusReporter.status):
        return await status(*arguments) | {"lanes": LANES}

    monkeypatch.setattr(StatusReporter, "status", with_lanes)
    script = f'[ -e "$SHARED/failed" ] || {{ touch "$SHARED/failed"; echo "{MARKUP}" >&2; exit 1; }}; {WAITS}'
    swarm.proves_with(script, provider={"usd_per_run": 1.25})
    swarm.configure(http={"port": 0})
    clock, complaints, requests = FakeClock(), [], []
    clock.time -= 6.3 * DAY
    async with swarm.daemon(clock) as daemon:
        await daemon.lifecycle.settled()
        await earlier_days(daemon.store, clock, daemon.settings.current.budget)
    swarm.push(goal_files("double", header=f"/- {MARKUP} -/\n"), {"goals/<i>broken.aisp": MARKUP})
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("request", lambda request: requests.append(request.url))

    async with swarm.daemon(clock) as daemon, daemon.serving_page() as port:
        await swarm.arrival()
        response = await tab.goto(f"http://127.0.0.1:{port}/")
        await tab.screenshot(path=tmp_path / "page.png", full_page=True)

    assert MARKUP in await tab.inner_text("#running pre")
    assert MARKUP in await tab.inner_text("#runs")
    assert await tab.locator("img, script, b, i").count() == 0
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert complaints == []
    assert requests == [f"http://127.0.0.1:{port}/"]
    assert await tab.evaluate("getComputedStyle(document.querySelector('main')).display") == "grid"
    assert (await tab.inner_text("#spend-usd .figure")).startswith("$2.50 of $50.00")
    assert await tab.locator("#spend-usd rect").count() == 22
    assert (await tab.inner_text(".open .figure")).startswith("1 ")
    assert (await tab.locator(".open .line").bounding_box())["width"] > 400
    assert (await tab.inner_text("#lanes tr")).split() == ["review", "1", "of", "2", "running", "4", "queued"]
    await tab.set_viewport_size({"width": 380, "height": 800})
    assert await tab.evaluate("document.documentElement.scrollWidth") == 380


def test_a_count_holds_until_the_next_one_and_the_chart_starts_a_week_ago_at_most():
    now = 100 * DAY
    chart = page.steps([(now - 30 * DAY, 4), (now - 3.5 * DAY, 1), (now, 1)], now)
    assert chart == page.Steps(now - 7 * DAY, 4, "M0 0H50V75H100V75", "M0 0H50V75H100V75V100H0")
