"""`swarmd goals` and `swarmd runs`."""

from dataclasses import dataclass

import anyio

from swarmd.config import Settings
from swarmd.control.reports import GoalsReport, RunsReport, unreadable_files
from swarmd.core.repo_view import RepoView
from swarmd.errors import ConfigError
from swarmd.providers.transcripts import transcript_path
from swarmd.store.database import Store
from swarmd.store.runs import recent


@dataclass(frozen=True)
class Reporting:
    settings: Settings
    store: Store
    view: RepoView

    async def goals(self) -> GoalsReport:
        if self.settings.only_maintains:
            raise ConfigError("prove.enabled: a daemon that only maintains pull requests does not read the goals")
        snapshot = await self.view.fetch_main()
        return {"commit": snapshot.commit, "counts": snapshot.counts, "invalid": unreadable_files(snapshot)}

    async def runs(self, run: str | None, goal: str | None, limit: int) -> RunsReport:
        found = await self.store.run(recent, limit, goal, run)
        if run is None:
            return {"runs": found}
        if len(found) != 1:
            raise ConfigError(f"{len(found) or 'no'} runs have an id that ends in {run}")
        path = anyio.Path(transcript_path(self.settings.state_dir, found[0]["id"]))
        try:
            return {"runs": found, "transcript": await path.read_text("utf-8", errors="replace")}
        except FileNotFoundError:
            return {"runs": found, "transcript": None}
