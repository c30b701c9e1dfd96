"""What the GitHub stand-in knows about one repository, and GitHub's rules for merging."""

from dataclasses import dataclass, field

from tests.support.forges import git

REFUSE_PROTECTED = """\
#!/bin/sh
if git config --get-all standin.protected | grep -qxF "$1"; then
    echo "error: GH006: Protected branch update failed for $1." >&2
    exit 1
fi
"""


class Rejection(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Protection:
    checks: tuple = ()
    approvals: int = 0
    strict: bool = False  # branches must be up to date
    ruleset: bool = False
    queue: bool = False  # a merge queue is required
    more_rules: tuple = ()  # of a ruleset, as JSON


@dataclass
class Item:
    number: int
    title: str
    body: str
    author: str
    created_at: float
    updated_at: float
    closed_at: float | None = None
    locked: bool = False
    labels: list = field(default_factory=list)
    assignees: list = field(default_factory=list)
    # Only a pull request has the rest.
    source: Repository | None = None
    head: str = ""
    sha: str = ""
    base: str = ""
    draft: bool = False
    maintainer_can_modify: bool = False
    merge_commit: str | None = None
    auto_merge_by: str | None = None
    is_in_queue: bool = False
    examined: tuple = ()  # the base and head whose mergeability has been worked out
    requested_reviewers: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)


class Repository:
    def __init__(self, hub, name, default_branch, private, parent=None):
        self.hub, self.name, self.default_branch = hub, name, default_branch
        self.private, self.parent = private, parent
        self.owner = name.partition("/")[0]
        self.permissions = {self.owner: "admin"}
        self.items, self.comments, self.protections, self.statuses = {}, {}, {}, {}
        self.check_runs, self.workflow_runs, self.logs = [], [], {}
        self.pushes, self.reactions = [], []
        self.pushed_at, self.methods = hub.now(), {"squash", "merge", "rebase"}
        self.allows_auto_merge = True
        self.path = hub.directory / f"{name}.git"
        (self.path / "hooks").mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--template=", f"--initial-branch={default_branch}")
        with (self.path / "config").open("a") as config:
            config.write("[receive]\nhideRefs = refs/pull\nautogc = false\n")
            config.write("[uploadpack]\nallowFilter = true\nallowAnySHA1InWant = true\n")
        self.branches = {}
        if parent:
            self.git("fetch", "--quiet", parent.path, "refs/heads/*:refs/heads/*")
            self.branches = dict(parent.branches)
        hub.repositories[name] = self

    def git(self, *arguments, **options):
        return git(self.path, *arguments, **options)

    def permission(self, user):
        return self.permissions.get(user, "none" if self.private else "read")

    def can_write(self, user):
        return self.permission(user) in ("admin", "write")

    def can_push(self, user):
        invited = self.parent and any(
            pull.source is self and pull.maintainer_can_modify for pull in self.parent.open_pulls()
        )
        return self.can_write(user) or bool(invited and self.parent.can_write(user))

    def protect(self, branch, protection):
        self.protections[branch] = protection
        self.git("config", "--add", "standin.protected", f"refs/heads/{branch}")
        (self.path / "hooks/update").write_text(REFUSE_PROTECTED)
        (self.path / "hooks/update").chmod(0o755)

    def open_pulls(self):
        return [item for item in self.items.values() if item.source and not item.closed_at]

    def add_item(self, title, body, author, **pull):
        number, now = max(self.items, default=0) + 1, self.hub.now()
        self.items[number] = Item(number, title, body, author, now, now, **pull)
        return self.items[number]

    def touch(self, item):
        item.updated_at = self.hub.now()

    def close(self, item):
        item.closed_at, item.auto_merge_by = item.closed_at or self.hub.now(), None
        self.touch(item)

    def pushed(self, user):
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        before, self.branches = self.branches, dict(map(str.split, lines.splitlines()))
        self.pushed_at = self.hub.now()
        self.pushes += [(name, sha, self.pushed_at) for name, sha in self.branches.items() if before.get(name) != sha]
        for repository in filter(None, (self, self.parent)):
            for pull in repository.open_pulls():
                if pull.source is not self or self.branches.get(pull.head) == pull.sha:
                    continue
                if pull.head not in self.branches:
                    repository.close(pull)
                    continue
                repository.follow_head(pull)
                pull.is_in_queue = False
                if not repository.can_write(user):  # a writer's push leaves auto-merge armed
                    pull.auto_merge_by = None
            repository.run_auto_merges()

    def follow_head(self, pull):
        pull.sha = pull.source.branches[pull.head]
        self.git("fetch", "--quiet", pull.source.path, f"+refs/heads/{pull.head}:refs/pull/{pull.number}/head")
        self.touch(pull)

    def contains(self, commit, ancestor):
        return self.git("merge-base", "--is-ancestor", ancestor, commit, check=False) is not None

    def merged_tree(self, pull):
        tree = self.git("merge-tree", "--write-tree", self.branches[pull.base], pull.sha, check=False)
        return tree and tree.strip()

    def verdicts(self, pull):
        """The latest verdict of each reviewer who can write."""
        opinions = [r for r in pull.reviews if r["state"] != "COMMENTED" and self.can_write(r["user"]["login"])]
        return list({review["user"]["login"]: review["state"] for review in opinions}.values())

    def review_decision(self, pull):
        required, verdicts = self.protections.get(pull.base, Protection()).approvals, self.verdicts(pull)
        if not required:
            return None
        if "CHANGES_REQUESTED" in verdicts:
            return "CHANGES_REQUESTED"
        return "APPROVED" if len(verdicts) >= required else "REVIEW_REQUIRED"

    def merge_state(self, pull):
        protection = self.protections.get(pull.base, Protection())
        passed = {name for name, status in self.statuses.get(pull.sha, {}).items() if status["state"] == "success"}
        newest = {run["name"]: run["conclusion"] for run in self.check_runs if run["head_sha"] == pull.sha}
        passed |= {name for name, conclusion in newest.items() if conclusion in ("success", "neutral", "skipped")}
        if not self.merged_tree(pull):
            return "dirty"
        if pull.draft:
            return "draft"
        if protection.strict and not self.contains(pull.sha, self.branches[pull.base]):
            return "behind"
        if set(protection.checks) - passed or self.review_decision(pull) not in (None, "APPROVED"):
            return "blocked"
        if any(rule["type"] == "required_signatures" for rule in protection.more_rules):
            return "blocked"
        return "clean"

    def merge(self, pull, method="squash", body=""):
        """A rebase is made as a squash."""
        message = f"{pull.title} (#{pull.number})\n\n{body}"
        base = self.branches[pull.base]
        parents = ["-p", base, *(["-p", pull.sha] if method == "merge" else [])]
        commit = self.git("commit-tree", self.merged_tree(pull), *parents, "-m", message, user=pull.author)
        self.pushed_at, pull.is_in_queue = self.hub.now(), False
        pull.merge_commit = self.branches[pull.base] = commit.strip()
        self.git("update-ref", f"refs/heads/{pull.base}", pull.merge_commit, base)
        self.close(pull)

    def run_auto_merges(self):
        for pull in self.open_pulls():
            if pull.auto_merge_by and self.merge_state(pull) == "clean":
                self.merge(pull)
