"""A repository that has git and nothing else."""

from typing import NoReturn

from swarmd.forge.protocol import (
    Account,
    Check,
    Comment,
    Gone,
    Item,
    Pull,
    Quota,
    Refused,
    Repository,
)


class PlainGit:
    repo = ""
    pins_auto_merge = False

    def quota(self) -> Quota:
        return Quota()

    async def git_authorization(self) -> None:
        return None

    async def account(self) -> Account:
        return Account("swarmd", "swarmd", "swarmd@localhost")

    async def repository(self) -> Repository:
        """Only git knows the default branch."""
        return Repository(self.repo, default_branch="", can_push=True)

    async def open_pulls(self) -> list[Pull]:
        return []

    async def pulls_from(self, head_repo: str, head_ref: str, base: str) -> list[Pull]:
        return []

    async def checks(self, sha: str) -> list[Check]:
        return []

    async def active_runs(self, workflow: str) -> int:
        return 0

    async def required_checks(self, branch: str) -> frozenset[str]:
        return frozenset()

    async def check_log(self, check: Check) -> None:
        return None

    async def open_items(self) -> list[Item]:
        return []

    async def items_since(self, moment: float) -> list[Item]:
        return []

    async def comments_since(self, moment: float) -> list[Comment]:
        return []

    async def can_write(self, login: str) -> bool:
        return False

    async def _absent(self, *_: object, **__: object) -> NoReturn:
        raise Gone("a repository without a [forge] has no issues or pull requests")

    async def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Refused("this needs a [forge] in the configuration")

    pull = item = comments = reviews = line_comments = review_decision = _absent
    create_pull = close_pull = merge = arm_auto_merge = disarm_auto_merge = rerun = _refuse
    create_comment = edit_comment = add_label = remove_label = close_issue = _refuse
