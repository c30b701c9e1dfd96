"""The search for a proof with no model, as a provider."""

from pydantic import PositiveFloat

from swarmd.providers.base import BuiltIn, Ending, Outcome, ProviderSettings, Request, Task
from swarmd.store.budget import Usage
lazy from swarmd.tactics.prover import VERSION, TacticProver


class TacticsSettings(ProviderSettings):
    seconds: PositiveFloat = 20
    scripts: list[str] = []


class TacticsProvider(BuiltIn[TacticsSettings]):
    Settings = TacticsSettings
    tasks = frozenset({Task.PROVE})

    @property
    def signature(self) -> str:
        return f"{super().signature} {VERSION}"

    async def run(self, request: Request) -> Outcome:
        goal = request.goal
        assert goal
        seconds = min(self.settings.seconds, request.seconds)
        prover = TacticProver(goal.project, goal.statement, seconds, self.settings.scripts, request.transcript)
        if proof := await prover.prove(goal.lemmas):
            request.workspace.output.parent.mkdir(parents=True, exist_ok=True)
            request.workspace.output.write_text(proof, "utf-8")
            return Outcome(Ending.DONE, usage=Usage())
        return Outcome(Ending.FAILED, "no tactic closed it", usage=Usage())


PROVIDER = TacticsProvider
