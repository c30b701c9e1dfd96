"""Offers the maintainers' own candidates, which the sourcer has laid out in the workspace."""

from swarmd.goals.unsorry import candidates
from swarmd.goals.unsorry.paths import CANDIDATES
from swarmd.providers.base import BuiltIn, Ending, Outcome, ProviderSettings, Request, Task
from swarmd.store.budget import Usage


class BacklogProvider(BuiltIn[ProviderSettings]):
    tasks = frozenset({Task.SOURCE})

    async def run(self, request: Request) -> Outcome:
        root = request.workspace.root
        files = sorted((root / CANDIDATES).rglob("*.lean"))
        offered = (candidates.from_file(str(file.relative_to(root)), file.read_bytes()) for file in files)
        request.workspace.output.write_text(candidates.as_lines(offered))
        return Outcome(Ending.DONE, usage=Usage())


PROVIDER = BacklogProvider
