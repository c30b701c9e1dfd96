"""A job file: Markdown instructions under frontmatter that says what the job may do. Unknown keys are ignored."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from swarmd.errors import ConfigError
from swarmd.maintenance.frontmatter import Frontmatter, split_frontmatter
from swarmd.maintenance.job import Intent, Job
from swarmd.runtime.names import REPO_FORM

MAX_ITEMS = 50
ACTIONS = ("comment", "label", "close", "merge", "fix", "raise_pr")
REFERENCE = re.compile(r"(?:#|https?://\S+/(?P<repo>[^/]+/[^/]+)/(?:issues|pulls?)/)?(?P<number>[1-9][0-9]{0,8})/?")
INTENT_BY_SOURCE = {
    "pr_automerge": Intent.AUTOMERGE,
    "issue_implementation": Intent.IMPLEMENT,
    "clawsweeper_commit": Intent.FINDING,
}
# How each of pydantic's kinds of error goes on after the key.
WORDING = {
    "missing": "is required",
    "string_type": "must be one value, not a list",
    "list_type": "must be a list",
    "too_long": f"has more than {MAX_ITEMS} entries",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
}


def _matching(pattern: str) -> AfterValidator:
    def check(value: str, info: ValidationInfo) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"unsupported {info.field_name}: {value[:80]}")
        return value

    return AfterValidator(check)


def _allowed_action(name: str, info: ValidationInfo) -> str:
    if name not in ACTIONS:
        meant = difflib.get_close_matches(name[:80].lower(), ACTIONS, 1, 0.8)
        raise ValueError(f"unsupported {info.field_name}: {name[:80]}" + (f" (is it {meant[0]}?)" if meant else ""))
    return name


def _forbidden_action(name: str, info: ValidationInfo) -> str:
    """A list of what is forbidden may hold other words. One that is nearly an action is a slip, and forbids nothing."""
    is_an_action = difflib.get_close_matches(name[:80].lower(), ACTIONS, 1, 0.8)
    return _allowed_action(name.lower(), info) if is_an_action else name


def _own_item(entry: str, info: ValidationInfo) -> int:
    number = _any_item(entry, info)
    if number is None:
        raise ValueError(f"{info.field_name}: {entry[:80]} is in another repository")
    return number


def _any_item(entry: str, info: ValidationInfo) -> int | None:
    """The number in a reference such as `#12` or an address. None for an item of another repository."""
    found = REFERENCE.fullmatch(entry)
    if not found:
        raise ValueError(f"{info.field_name}: {entry[:80]!r} is not an item such as #12")
    repo = info.data.get("repo", "")
    return int(found["number"]) if (found["repo"] or repo).lower() == repo.lower() else None


def _not_sensitive(is_sensitive: bool) -> bool:
    if is_sensitive:
        raise ValueError("security_sensitive jobs are for people, not for an agent")
    return is_sensitive


type Entries[T] = Annotated[list[T], Field(max_length=MAX_ITEMS)]
OwnItem = Annotated[int, BeforeValidator(_own_item)]
ForbiddenAction = Annotated[str, AfterValidator(_forbidden_action)]
Sha = Annotated[str, _matching("[0-9a-fA-F]{40}"), AfterValidator(str.lower)]


class JobFile(BaseModel):
    model_config = ConfigDict(frozen=True)

    repo: Annotated[str, _matching(REPO_FORM)]
    cluster_id: Annotated[str, _matching(r"(?!.*\.\.)\w[\w.-]{0,119}")]
    mode: Annotated[str, _matching("plan|execute|autonomous")]

    job_intent: Annotated[str, _matching("|".join(each for each in Intent if each is not Intent.REVIEW))] = ""
    source: str = ""  # this and the next say the intent in older files
    triage_policy: str = ""

    allow_instant_close: bool | None = None
    allow_low_signal_pr_close: bool = False
    allow_fix_pr: bool = False
    allow_merge: bool = False
    allow_unmerged_fix_close: bool = True
    allow_post_merge_close: bool = True
    allow_broad_fix_artifacts: bool = False
    require_fix_before_close: bool = False
    security_sensitive: Annotated[bool, AfterValidator(_not_sensitive)] = False
    repair_mode: Annotated[str, _matching("autofix|automerge")] = ""

    allowed_actions: Entries[Annotated[str, AfterValidator(_allowed_action)]]
    blocked_actions: Entries[ForbiddenAction] = []
    require_human_for: Entries[ForbiddenAction] = []

    candidates: Entries[OwnItem] = []
    canonical: Entries[OwnItem] = []
    cluster_refs: Entries[Annotated[int | None, BeforeValidator(_any_item)]] = []  # only context, so from anywhere
    maintainer_close_refs: Entries[OwnItem] = []
    required_pr_labels: Entries[str] = []
    commit_sha: Sha = ""
    expected_head_sha: Sha = ""

    @property
    def actions(self) -> frozenset[str]:
        """What is left of the allowed actions after the blocked ones and the switches."""
        actions = set(self.allowed_actions) - {*self.blocked_actions, *self.require_human_for}
        if not self.allow_fix_pr:
            actions -= {"fix", "raise_pr"}
        if self.repair_mode == "autofix" or not self.allow_merge:
            actions -= {"merge"}
        return frozenset(actions)

    def job(self, intent: Intent, instructions: str) -> Job:
        actions = self.actions
        if intent is Intent.CLEANUP and not (self.allow_low_signal_pr_close and "comment" in actions):
            actions -= {"close"}
        waits_for_a_fix = self.require_fix_before_close or self.allow_instant_close is False
        return Job(
            repo=self.repo,
            cluster_id=self.cluster_id,
            intent=intent,
            actions=actions,
            candidates=_numbers(self.candidates),
            mode=self.mode,
            instructions=instructions,
            canonical=_numbers(self.canonical),
            related=_numbers(self.cluster_refs),
            maintainer_closes=_numbers(self.maintainer_close_refs),
            required_labels=tuple(self.required_pr_labels),
            commit=self.commit_sha,
            expected_head=self.expected_head_sha,
            is_broad=self.allow_broad_fix_artifacts,
            closes_only_when_fixed=intent is Intent.CLUSTER and waits_for_a_fix,
            closes_for_open_fix=self.allow_unmerged_fix_close,
            closes_for_merged_fix=self.allow_post_merge_close,
        )


def parse_job(data: bytes, name: str) -> Job:
    """Reads a job file. Raises `ConfigError` with the file's name and every problem that it finds."""
    try:
        frontmatter, instructions = split_frontmatter(data)
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None
    given = {key: value for key, value in frontmatter.items() if value}  # a key with nothing after it is absent
    intent = _intent(given)
    needed = "commit_sha" if intent is Intent.FINDING else "candidates"
    problems = [] if needed in given else [f"{needed} is required"]
    try:
        job = JobFile.model_validate(given).job(intent, instructions)
    except ValidationError as error:
        problems = [*map(_in_plain_words, error.errors()), *problems]
    if problems:
        raise ConfigError(f"{name}: {'; '.join(dict.fromkeys(problems))}")
    return job


def _intent(given: Frontmatter) -> Intent:
    """What the job is for. That decides which keys it needs, so it is read before they are checked."""
    if given.get("job_intent") in list(Intent):
        return Intent(str(given["job_intent"]))
    if given.get("triage_policy") == "low_signal_prs":
        return Intent.CLEANUP
    return INTENT_BY_SOURCE.get(str(given.get("source")), Intent.CLUSTER)


def _in_plain_words(error: ErrorDetails) -> str:
    if error["type"] in WORDING:
        return f"{error['loc'][0]} {WORDING[error['type']]}"
    return error["msg"].removeprefix("Value error, ")


def _numbers(references: Iterable[int | None]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(number for number in references if number))
