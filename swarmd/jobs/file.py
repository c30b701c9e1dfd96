"""A job: Markdown instructions under flat YAML frontmatter, which says what the job may do."""

import difflib
import re
from dataclasses import dataclass, field, replace
from enum import StrEnum

import yaml

from swarmd.errors import ConfigError
from swarmd.runtime.names import REPO_FORM

MAX_BYTES = 128 << 10
MAX_FRONTMATTER = 16 << 10
MAX_ITEMS = 50
MODES = ("plan", "execute", "autonomous")
ACTIONS = ("comment", "label", "close", "merge", "fix", "raise_pr")
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SWITCHES = (
    *("allow_instant_close", "allow_low_signal_pr_close", "allow_fix_pr", "allow_merge", "allow_unmerged_fix_close"),
    *("allow_post_merge_close", "allow_broad_fix_artifacts", "require_fix_before_close", "security_sensitive"),
)
FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^[ \t]*---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
BARE_REFERENCE = re.compile(r"([-:][ ]+|[\[,]\s*)#(?=\d+\b)")  # YAML would take it for a comment
REFERENCE = re.compile(r"(?:#|https?://\S+/([^/]+/[^/]+)/(?:issues|pulls?)/)?([1-9][0-9]{0,8})/?")


class Intent(StrEnum):
    CLUSTER = "repair_cluster"
    AUTOMERGE = "automerge_pr"
    IMPLEMENT = "implement_issue"
    FINDING = "commit_finding"
    CLEANUP = "low_signal_pr_cleanup"
    REVIEW = "review"  # an exact review request, which no file can name


BY_SOURCE = {
    "pr_automerge": Intent.AUTOMERGE,
    "issue_implementation": Intent.IMPLEMENT,
    "clawsweeper_commit": Intent.FINDING,
}
ABOUT_ONE_ITEM = (Intent.AUTOMERGE, Intent.IMPLEMENT, Intent.REVIEW)


@dataclass(frozen=True)
class Job:
    repo: str
    cluster_id: str
    intent: Intent
    actions: frozenset[str]  # what is left of `allowed_actions` after the blocked ones and the switches
    candidates: tuple[int, ...] = ()
    mode: str = "execute"
    instructions: str = ""
    canonical: tuple[int, ...] = ()
    related: tuple[int, ...] = ()
    maintainer_closes: tuple[int, ...] = ()
    required_labels: tuple[str, ...] = ()
    commit: str = ""
    expected_head: str = ""
    is_broad: bool = False
    closes_only_when_fixed: bool = False
    closes_for_open_fix: bool = True
    closes_for_merged_fix: bool = True
    co_authors: tuple[str, ...] = ()  # of the pull request that this one replaces

    def may(self, action: str) -> bool:
        return self.mode != "plan" and action in self.actions

    @property
    def allowed(self) -> list[str]:
        return sorted(filter(self.may, self.actions))

    @property
    def item(self) -> int | None:
        return self.candidates[0] if self.intent in ABOUT_ONE_ITEM else None

    @property
    def subject(self) -> str:
        """Jobs on one subject take turns, and share one spend cap."""
        return f"#{self.item}" if self.item else f"cluster:{self.cluster_id}"

    def split(self) -> list["Job"]:
        return [replace(self, candidates=(number,)) for number in self.candidates] if self.item else [self]


def parse_job(data: bytes, name: str) -> Job:
    """Raises `ConfigError` with every problem that it finds."""
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 10} KB")
        if not (found := FRONTMATTER.match("\n".join(data.decode("utf-8-sig").splitlines()))):
            raise ValueError("it must start with frontmatter between two lines of ---")
        if len(found[1]) > MAX_FRONTMATTER:
            raise ValueError(f"its frontmatter is larger than the limit of {MAX_FRONTMATTER >> 10} KB")
        fields = Fields(_flat("\n" * found.string.count("\n", 0, found.start(1)) + found[1]))
    except UnicodeError:
        raise ConfigError(f"{name}: it is not UTF-8 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ConfigError(f"{name}: line {line}: {error.problem}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{name}: {error}") from None
    job = _job(fields, found[2].strip())
    if fields.problems:
        raise ConfigError(f"{name}: {'; '.join(dict.fromkeys(fields.problems))}")
    return job


def _flat(text: str) -> dict[str, str | list[str]]:
    """From YAML's events, so that every value stays text and nothing is built from aliases or nesting."""
    values: dict[str, str | list[str]] = {}
    key: str | None = None
    entries: list[str] | None = None
    is_open = False
    for event in yaml.parse(BARE_REFERENCE.sub(r"\1", re.sub(r"[^\S\n]", " ", text)), yaml.BaseLoader):
        place = f"line {event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.MappingStartEvent) and not is_open:
            is_open = True
        elif isinstance(event, yaml.SequenceStartEvent) and key is not None and entries is None:
            values[key] = entries = []
        elif isinstance(event, yaml.SequenceEndEvent):
            key = entries = None
        elif isinstance(event, yaml.ScalarEvent) and is_open:
            value = event.value.strip()
            if entries is not None:
                entries.append(value)
            elif key is not None:
                values[key], key = value, None
            elif (key := value) in values:
                raise ValueError(f"{place}: {key} appears twice")
        elif isinstance(event, yaml.NodeEvent):
            raise ValueError(f"{place}: frontmatter holds only `key: value` and flat lists, with no aliases")
    return values


@dataclass
class Fields:
    values: dict[str, str | list[str]]
    problems: list[str] = field(default_factory=list)

    def text(self, key: str, pattern: str = ".*", *, required: bool = False) -> str:
        value = self.values.get(key, "")
        if isinstance(value, list):
            self.problems.append(f"{key} must be one value, not a list")
        elif not value and required:
            self.problems.append(f"{key} is required")
        elif value and not re.fullmatch(pattern, value, re.ASCII | re.DOTALL):
            self.problems.append(f"unsupported {key}: {value[:80]}")
        else:
            return value
        return ""

    def entries(self, key: str, *, required: bool = False) -> list[str]:
        value = self.values.get(key) or []
        if isinstance(value, str):
            self.problems.append(f"{key} must be a list")
            return []
        if required and not value:
            self.problems.append(f"{key} is required")
        if len(value) > MAX_ITEMS:
            self.problems.append(f"{key} has more than {MAX_ITEMS} entries")
        return value

    def actions(self, key: str, *, required: bool = False, strict: bool = True) -> set[str]:
        named = self.entries(key, required=required)
        for name in (name[:80] for name in named if (name if strict else name.lower()) not in ACTIONS):
            # A list of what is forbidden may hold other words, but a slip there would forbid nothing.
            if (meant := difflib.get_close_matches(name.lower(), ACTIONS, 1, 0.8)) or strict:
                self.problems.append(f"unsupported {key}: {name}" + (f" (is it {meant[0]}?)" if meant else ""))
        return {name.lower() for name in named}

    def references(self, key: str, repo: str, *, required: bool = False) -> tuple[int, ...]:
        numbers = []
        for entry in self.entries(key, required=required):
            if not (found := REFERENCE.fullmatch(entry)):
                self.problems.append(f"{key}: {entry[:80]!r} is not an item such as #12")
            elif (found[1] or repo).lower() == repo.lower():
                numbers.append(int(found[2]))
            elif key != "cluster_refs":  # those are only context
                self.problems.append(f"{key}: {entry[:80]} is in another repository")
        return tuple(dict.fromkeys(numbers))

    def switch(self, key: str) -> bool | None:
        if (value := self.text(key)) and value.lower() not in BOOLEANS:
            self.problems.append(f"{key} must be true or false")
        return BOOLEANS.get(value.lower())


def _job(fields: Fields, instructions: str) -> Job:
    repo = fields.text("repo", REPO_FORM, required=True)
    intent = BY_SOURCE.get(fields.text("source"), Intent.CLUSTER)
    if fields.text("triage_policy") == "low_signal_prs":
        intent = Intent.CLEANUP
    intent = Intent(fields.text("job_intent", "|".join(each for each in Intent if each != Intent.REVIEW)) or intent)
    switches = {key: fields.switch(key) for key in SWITCHES}
    if switches["security_sensitive"]:
        fields.problems.append("security_sensitive jobs are for people, not for an agent")
    actions = fields.actions("allowed_actions", required=True)
    actions -= fields.actions("blocked_actions", strict=False) | fields.actions("require_human_for", strict=False)
    if not switches["allow_fix_pr"]:
        actions -= {"fix", "raise_pr"}
    if fields.text("repair_mode", "autofix|automerge") == "autofix" or not switches["allow_merge"]:
        actions -= {"merge"}
    if intent is Intent.CLEANUP and not (switches["allow_low_signal_pr_close"] and "comment" in actions):
        actions -= {"close"}
    return Job(
        repo=repo,
        cluster_id=fields.text("cluster_id", r"(?!.*\.\.)\w[\w.-]{0,119}", required=True),
        intent=intent,
        actions=frozenset(actions),
        candidates=fields.references("candidates", repo, required=intent is not Intent.FINDING),
        mode=fields.text("mode", "|".join(MODES), required=True),
        instructions=instructions,
        canonical=fields.references("canonical", repo),
        related=fields.references("cluster_refs", repo),
        maintainer_closes=fields.references("maintainer_close_refs", repo),
        required_labels=tuple(fields.entries("required_pr_labels")),
        commit=fields.text("commit_sha", "[0-9a-fA-F]{40}", required=intent is Intent.FINDING).lower(),
        expected_head=fields.text("expected_head_sha", "[0-9a-fA-F]{40}").lower(),
        is_broad=bool(switches["allow_broad_fix_artifacts"]),
        closes_only_when_fixed=intent is Intent.CLUSTER
        and (bool(switches["require_fix_before_close"]) or switches["allow_instant_close"] is False),
        closes_for_open_fix=switches["allow_unmerged_fix_close"] is not False,
        closes_for_merged_fix=switches["allow_post_merge_close"] is not False,
    )
