"""The runner of a dry run. It runs the built-in providers, and for any other shows the prompt."""

from dataclasses import dataclass, field

from swarmd.errors import DryRunStop
from swarmd.providers.base import Assignment
from swarmd.providers.runner import Runner, RunResult, Unavailable
from swarmd.runtime.blocked import Blocked
from swarmd.store.database import Transaction


class NotStarted(Unavailable, DryRunStop):
    """A provider that a dry run does not start."""


@dataclass(kw_only=True)
class DryRunRunner(Runner):
    skipped: list[str]  # each run that is not made is described at the end of this
    _shown: dict[str, Blocked] = field(default_factory=dict)

    def blocked_providers(self, tx: Transaction) -> dict[str, Blocked]:
        """A provider whose prompt has been shown is blocked from then on, so that the dry run comes to an end."""
        return self._shown | super().blocked_providers(tx)

    async def run(self, name: str, work: Assignment) -> RunResult:
        if self.providers[name].is_built_in:
            return await super().run(name, work)
        self.skipped.append(f"run {name} to {work.task} {work.subject}, with this prompt:\n{work.prompt}")
        self._shown[name] = Blocked(f"a dry run does not start {name}", "a real run")
        raise NotStarted(self._shown[name])
