"""A repository that has git and nothing else."""

from typing import NoReturn

from swarmd.forge.protocol import Pull, Quota, Refused


class PlainGit:
    repo = ""
    pins_auto_merge = False

    def quota(self) -> Quota:
        return Quota()

    async def git_authorization(self) -> None:
        return None

    async def open_pulls(self) -> list[Pull]:
        return []

    async def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Refused("this needs a [forge] in the configuration")

    account = repository = can_write = active_runs = checks = branch_rules = rules_for_new_branch = check_log = _refuse
    pull = pulls_from = is_auto_merge_armed = reviews = line_comments = standing = was_pushed_after = _refuse
    item = comments = comments_since = _refuse
    create_pull = merge = arm_auto_merge = disarm_auto_merge = enqueue = dequeue = rerun = sync_fork = _refuse
    create_comment = edit_comment = add_label = remove_label = close = set_status = create_review = react = _refuse
