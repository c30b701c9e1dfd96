"""What `swarmd doctor` tries on the forge: the credential, each kind of read, and the rules that swarmd cannot meet."""

import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial

from swarmd.config import Settings
from swarmd.errors import ConfigError, Denied, Outage
from swarmd.forge.protocol import BranchRules, Forge, preferred_method
from swarmd.gateway.identity import credit_for
from swarmd.landing.governor import WORKFLOW
from swarmd.maintenance.job_pulls import BRANCH_PREFIX

type Read = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class ForgeTrials:
    settings: Settings
    forge: Forge

    async def token(self) -> str:
        with _refusals_as_config_errors():
            account, repository = await self.forge.account(), await self.forge.repository()
            await self.forge.open_pulls()
        credit_for(self.settings.identity, account)
        if not repository.can_push:
            raise ConfigError(f"{account.login} may read {repository.name}, but not write to it")
        return f"{account.login} may write to {repository.name}"

    async def reads(self, branch: str, commit: str, counts_runs: bool) -> str:
        """Tries each kind of read that these settings call for, and names every one that is refused."""
        with _refusals_as_config_errors():
            reads = await self._reads(branch, commit, counts_runs)
        refusals = {}
        for name, read in reads.items():
            try:
                with _refusals_as_config_errors():
                    await read()
            except ConfigError as error:
                refusals[name] = str(error)
        if refusals:
            raise ConfigError(
                f"{self.forge.repo} does not show its {', '.join(refusals)}: {next(iter(refusals.values()))}"
            )
        return f"{self.forge.repo} shows its {', '.join(reads)}"

    async def rules(self, branch: str) -> str:
        """Raises `ConfigError` for a rule that would stop every change, and mentions those that only hinder."""
        settings, rules = self.settings, await self.forge.branch_rules(branch)
        method = preferred_method(await self.forge.repository(), rules)
        merges_proofs = settings.uses_lean and not (settings.lands_directly or settings.fork.upstream)
        if method is None and (merges_proofs or (settings.maintain and settings.maintain.merge)):
            raise ConfigError(f"{branch} allows neither a squash, a merge commit nor a rebase")
        if rules.needs_signatures and settings.uses_lean:
            raise ConfigError(f"{branch} takes only signed commits, and swarmd signs none")
        notes = [f"pull requests merge into {branch} by {method}" if method else f"nothing merges into {branch}"]
        if rules.needs_signatures:
            notes.append("it takes only signed commits, so one that swarmd has repaired or updated cannot merge")
        if rules.approvals:
            notes.append(f"each needs {rules.approvals} approval(s) from a person")
        if (await self._rules_of_own_branches()).forbids_deletion:
            notes.append("swarmd may not delete its branches, so they will pile up")
        return "; ".join(notes)

    async def _reads(self, branch: str, commit: str, counts_runs: bool) -> dict[str, Read]:
        forge, dispatch = self.forge, self.settings.dispatch
        reads: dict[str, Read] = {
            "checks": partial(forge.checks, commit),
            "branch rules": partial(forge.branch_rules, branch),
        }
        if counts_runs and self.settings.uses_lean and dispatch.governor and dispatch.max_ci_runs >= 0:
            reads["CI runs"] = partial(forge.active_runs, WORKFLOW)
        if self.settings.maintain:
            reads["comments"] = partial(forge.comments_since, time.time())
            reads["writers"] = partial(forge.can_write, forge.repo.partition("/")[0])
        for pull in (await forge.open_pulls())[-1:]:
            reads["reviews"] = partial(forge.reviews, pull.number)
            reads["approvals"] = partial(forge.standing, pull)
        return reads

    async def _rules_of_own_branches(self) -> BranchRules:
        if self.settings.fork.upstream:
            return BranchRules()
        prefix = "feature/goal-" if self.settings.uses_lean else BRANCH_PREFIX
        return await self.forge.rules_for_new_branch(f"{prefix}doctor")


@contextlib.contextmanager
def _refusals_as_config_errors() -> Iterator[None]:
    """The daemon waits a refused credential out like any outage. Here it is something to mend."""
    try:
        yield
    except Outage as error:
        words = r"answered 40[134]|no such installation|only to the owners|will not say"
        is_refusal = (isinstance(error, Denied) or re.search(words, str(error))) and not error.retry_at
        raise (ConfigError(str(error)) if is_refusal else error) from None
