"""The status page. It has no script: the charts are SVG, laid out here in a box of 100 by 100."""

import base64
import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
import jinja2

from swarmd.control.reports import StatusReport
from swarmd.core.notifier import Notifier
from swarmd.core.repo_view import RepoView
from swarmd.errors import Outage, SwarmdError
from swarmd.git.mirror import Mirror
from swarmd.runtime.clock import Clock
from swarmd.runtime.reports import duration
from swarmd.runtime.secrets import redact
from swarmd.store import history, runs
from swarmd.store.database import Store, Transaction

FOLDER = Path(__file__).with_name("templates")
STYLE = (FOLDER / "page.css").read_text("utf-8")
STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
RECENT_RUNS = 20


def amount(value: float, unit: str = "") -> str:
    if unit == "usd":
        return f"${value:,.2f}"
    return f"{value / 1e6:.1f}M" if value >= 1e6 else f"{value:,.0f}"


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
    """A step chart, in which a value holds until the next one. The last point is the present."""
    start = min(max(points[0][0], now - history.WEEK), now - 3600)
    top = max(1, *(value for _, value in points))
    corners = [(max(0, 100 * (at - start) / (now - start)), 100 - 100 * value / top) for at, value in points]
    (left, first), *rest = corners
    line = f"M{left:.4g} {first:.4g}" + "".join(f"H{x:.4g}V{y:.4g}" for x, y in rest)
    return Steps(start, top, line, f"{line}V100H{left:.4g}")


@dataclass(frozen=True, kw_only=True)
class StatusPage:
    url: str
    clock: Clock
    notifier: Notifier
    store: Store
    view: RepoView
    mirror: Mirror

    async def render(self, report: StatusReport) -> str:
        facts: dict[str, Any] = {"samples": [], "slots": {}, "runs": []}
        try:
            facts = await self.store.peek(_stored)
        except Outage as error:
            facts["store_error"] = str(error)
        statements = await self._statements(work["subject"] for work in report["running"])

        def fill() -> str:
            charts = _charts(facts["samples"], report)
            page = templates.get_template("page.html")
            return page.render({**report, **facts}, style=STYLE, charts=charts, statements=statements, url=self.url)

        return await anyio.to_thread.run_sync(fill)

    async def keep_sampling(self) -> None:
        """Notes the pool's counts for the charts, whenever they have changed."""
        noted = None
        while True:
            snapshot = self.view.snapshot
            if snapshot.commit and snapshot.counts != noted:
                with contextlib.suppress(Outage):  # the arms report it
                    await self.store.run(history.note_pool, snapshot.counts)
                    noted = snapshot.counts
                await self.clock.sleep(10)
            else:
                await self.notifier.next_status(60)

    async def _statements(self, subjects: Iterable[str]) -> dict[str, str]:
        """The goal file of each subject that is a goal, as far as they can be read at once."""
        statements, snapshot = {}, self.view.snapshot
        with anyio.move_on_after(2):
            for subject in subjects:
                if goal := snapshot.goals.get(subject):
                    with contextlib.suppress(SwarmdError):
                        statements[subject] = await self.mirror.read_text(snapshot, goal.lean)
        return statements


def _stored(tx: Transaction) -> dict[str, Any]:
    return {"samples": history.pool(tx), "slots": history.spend(tx), "runs": runs.recent(tx, RECENT_RUNS)}


def _charts(samples: Sequence[tuple[float, dict[str, int]]], report: StatusReport) -> dict[str, Steps]:
    if not report["pool"]:
        return {}
    samples = [*samples, (report["now"], report["pool"])]
    charts = {}
    for title, statuses in {"Open goals": ["open"], "Proved goals": ["proved", "archived"]}.items():
        points = [(at, sum(counts.get(status, 0) for status in statuses)) for at, counts in samples]
        charts[title] = steps(points, report["now"])
    return charts
