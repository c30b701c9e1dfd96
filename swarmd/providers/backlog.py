"""Offers the maintainers' own candidates, which the sourcer has laid out in the workspace."""

import json
from dataclasses import asdict

from swarmd.policy.budget import Metering, Usage
from swarmd.pool import candidates
from swarmd.pool.snapshot import CANDIDATES
from swarmd.providers.base import Ending, Outcome, Provider, ProviderSettings, Request, Task


class BacklogProvider(Provider[ProviderSettings]):
    tasks = frozenset({Task.SOURCE})
    is_built_in = True

    @property
    def metering(self) -> Metering:
        return Metering.FREE

    @property
    def deterministic(self) -> bool:
        return True

    async def run(self, request: Request) -> Outcome:
        root = request.workspace.root
        files = sorted((root / CANDIDATES).rglob("*.lean"))
        offered = (candidates.from_file(str(file.relative_to(root)), file.read_bytes()) for file in files)
        request.workspace.output.write_text("".join(json.dumps(asdict(each)) + "\n" for each in offered))
        return Outcome(Ending.DONE, usage=Usage())


PROVIDER = BacklogProvider
