"""Offers the maintainers' own candidates, which the sourcer has laid out in the workspace."""

import json
from dataclasses import asdict

from swarmd.policy.budget import Usage
from swarmd.pool import candidates
from swarmd.pool.snapshot import CANDIDATES
from swarmd.providers.base import BuiltIn, Ending, Outcome, ProviderSettings, Request, Task


class BacklogProvider(BuiltIn[ProviderSettings]):
    tasks = frozenset({Task.SOURCE})

    async def run(self, request: Request) -> Outcome:
        root = request.workspace.root
        files = sorted((root / CANDIDATES).rglob("*.lean"))
        offered = (candidates.from_file(str(file.relative_to(root)), file.read_bytes()) for file in files)
        request.workspace.output.write_text("".join(json.dumps(asdict(each)) + "\n" for each in offered))
        return Outcome(Ending.DONE, usage=Usage())


PROVIDER = BacklogProvider
