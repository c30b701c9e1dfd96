"""The status page. It has no script: the charts are SVG, laid out here in a box of 100 by 100."""

import base64
import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
import jinja2

from swarmd.arms.parts import Parts
from swarmd.errors import Outage, SwarmdError
from swarmd.runtime.reports import duration
from swarmd.runtime.secrets import redact
from swarmd.store import history, runs
from swarmd.store.database import Transaction

FOLDER = Path(__file__).with_name("templates")
STYLE = (FOLDER / "page.css").read_text("utf-8")
STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
RECENT_RUNS = 20


def amount(value: float, unit: str = "") -> str:
    return f"${value:,.2f}" if unit == "usd" else f"{value / 1e6:.1f}M" if value >= 1e6 else f"{value:,.0f}"


templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
templates.filters |= {"duration": duration, "amount": amount, "redact": redact}
templates.filters["moment"] = lambda at: f"{datetime.fromtimestamp(at, UTC):%b %d %H:%M}"


@dataclass(frozen=True)
class Steps:
    start: float
    top: int
    line: str
    area: str


def steps(points: Sequence[tuple[float, int]], now: float) -> Steps:
    """A value holds until the next one. The last point is the present."""
    start = min(max(points[0][0], now - history.WEEK), now - 3600)
    top = max(1, *(value for _, value in points))
    corners = [(max(0, 100 * (at - start) / (now - start)), 100 - 100 * value / top) for at, value in points]
    (left, first), *rest = corners
    line = f"M{left:.4g} {first:.4g}" + "".join(f"H{x:.4g}V{y:.4g}" for x, y in rest)
    return Steps(start, top, line, f"{line}V100H{left:.4g}")


async def render(parts: Parts, report: dict[str, Any]) -> str:
    def stored(tx: Transaction) -> dict[str, Any]:
        return {"samples": history.pool(tx), "slots": history.spend(tx), "runs": runs.recent(tx, RECENT_RUNS)}

    def fill() -> str:
        samples = [*facts["samples"], (report["now"], report["pool"])] if report["pool"] else []
        series = {"Open goals": ["open"], "Proved goals": ["proved", "archived"]} if samples else {}
        charts = {
            title: steps([(at, sum(pool.get(name, 0) for name in names)) for at, pool in samples], report["now"])
            for title, names in series.items()
        }
        page = templates.get_template("page.html")
        return page.render(report | facts, style=STYLE, charts=charts, statements=statements, url=url)

    facts: dict[str, Any] = {"samples": [], "slots": {}, "runs": []}
    try:
        facts = await parts.store.peek(stored)
    except Outage as error:
        facts["store_error"] = str(error)
    statements, snapshot, url = {}, parts.reader.snapshot, parts.settings.swarm_url
    with anyio.move_on_after(2):
        for subject in {work["subject"] for work in report["running"]} & snapshot.goals.keys():
            with contextlib.suppress(SwarmdError):
                statements[subject] = await parts.reader.text(snapshot, f"goals/{subject}.lean")
    return await anyio.to_thread.run_sync(fill)
