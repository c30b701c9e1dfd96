"""What may be done to an item or to the files. Each guard gives its objection, or None."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from swarmd.config import MaintainSettings
from swarmd.maintenance.item import AUTOFIX, AUTOMERGE, OWN_LABELS, ItemRecord, LiveItem
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.results import Action
from swarmd.merging.policy import against_labels
from swarmd.runtime.digest import digest

PLAIN_MODES = ("100644", "100755", "000000")


@dataclass(frozen=True)
class ActionTarget:
    """An item that is about to be changed, as it is now."""

    item: LiveItem
    record: ItemRecord
    has_drifted: bool = False
    is_by_maintainer: bool = False
    has_maintainer_voice: bool = False  # a maintainer has commented or reviewed
    canonical: LiveItem | None = None


def drift_mark(item: LiveItem, comments: Iterable[str], rules: MaintainSettings) -> str:
    """A digest that changes with anything that other people do to the item. `comments` are theirs alone."""
    return digest(item.version, sorted(item.labels - {*OWN_LABELS, *rules.labels}), list(comments))


def against_touching(item: LiveItem, record: ItemRecord, rules: MaintainSettings) -> str | None:
    if not item.open:
        return "it is closed"
    if item.locked:
        return "it is locked"
    if record.is_halted:
        return "it waits for a maintainer"
    blocked = against_labels(item.labels, rules.protected_labels)
    return blocked.reason if blocked else None


def protected_paths(paths: Iterable[str], rules: MaintainSettings) -> tuple[str, ...]:
    def matches(path: str, pattern: str) -> bool:
        return fnmatchcase(path, pattern) or pattern.startswith(f"{path}/")  # a file in place of the folder

    return tuple(path for path in paths if any(matches(path.lower(), each.lower()) for each in rules.protected_paths))


def against_edits(modes: Mapping[str, str], job: Job, rules: MaintainSettings) -> str | None:
    """Judges an agent's edits. `modes` has the new git mode of each path that the agent changed."""
    if protected := protected_paths(modes, rules):
        return f"the agent changed {protected[0]}, which is protected (maintain.protected_paths)"
    if odd := next((path for path, mode in modes.items() if mode not in PLAIN_MODES), None):
        return f"the agent made {odd} a link or a nested repository"
    if job.intent is not Intent.AUTOMERGE and not job.is_broad and len(modes) > rules.max_files:
        return f"the agent changed {len(modes)} files, and the limit is {rules.max_files} (maintain.max_files)"
    return None


def against_plan(actions: Sequence[Action], job: Job, rules: MaintainSettings) -> str | None:
    """Judges all that an agent has asked for. One that oversteps its job once is not believed in the rest."""
    offered = {Intent.CLUSTER: {"comment", "label", "close"}, Intent.CLEANUP: {"comment", "close"}}
    for action in actions:
        asked = f"the agent asked to {action.action[:40]} #{action.target}"
        if action.repo and action.repo.lower() != job.repo.lower():
            return f"{asked} in another repository"
        if action.action not in offered.get(job.intent, set()) & job.actions:
            return f"{asked}, which this job does not allow"
        if action.target not in job.candidates:
            return f"{asked}, which is not one of the job's candidates"
        if action.action == "label" and action.label not in rules.labels:
            return f"{asked} with a label that is not in maintain.labels"
        if action.duplicate_of not in (None, *job.canonical, *job.candidates, *job.related):
            return f"{asked} in favour of an item that the job does not name"
    return None


def against_action(action: Action, target: ActionTarget, job: Job, rules: MaintainSettings) -> str | None:
    item = target.item
    if objection := against_touching(item, target.record, rules):
        return objection
    if target.has_drifted:
        return "it has changed since the agent read it"
    return _against_close_action(action, target, job, rules) if action.action == "close" else None


def _against_close_action(action: Action, target: ActionTarget, job: Job, rules: MaintainSettings) -> str | None:
    item = target.item
    if target.record.loop or item.labels & {AUTOMERGE, AUTOFIX}:
        return "it is opted in to repairs"
    if item.number in job.canonical or item.number == action.duplicate_of:
        return "it is the canonical item"
    if target.canonical and not (target.canonical.open or target.canonical.merged):
        return f"#{target.canonical.number}, which was to stand for it, is closed"
    if job.closes_only_when_fixed and not (target.canonical and target.canonical.merged):
        return "the job closes only what a merged pull request has fixed"
    fix = target.canonical
    if fix and fix.merged and not job.closes_for_merged_fix:
        return "the job closes nothing in favour of a merged pull request"
    if fix and fix.is_pull and not fix.merged and not job.closes_for_open_fix:
        return "the job closes nothing in favour of an open pull request"
    if job.intent is Intent.CLEANUP:
        if not item.is_pull:
            return "it is not a pull request"
        if not action.low_signal:
            return "the agent named no low-signal trait"
        if item.is_attended or target.has_maintainer_voice:
            return "a maintainer is attending to it"
    return against_closing(item.number, target.is_by_maintainer, job, rules)


def against_closing(number: int, is_by_maintainer: bool, job: Job, rules: MaintainSettings) -> str | None:
    if "close" not in job.actions:
        return "the job may not close anything"
    if is_by_maintainer and number not in job.maintainer_closes:
        return "a maintainer wrote it"
    return None if rules.close else "closing is switched off (maintain.close)"
