"""The fault run's pull requests from people, and what must become of each."""

from collections import Counter

from swarmd.maintenance.wording import MARKER
from swarmd.merging.policy import HUMAN_REVIEW

CLASH = {"clash-a.txt", "clash-b.txt"}  # each is green alone, and together they fail the check


class PeoplesPulls:
    def __init__(self, repo):
        self.repo, self.numbers = repo, {}
        for name in ("sound", "buggy", "clash-a", "clash-b", "stopped"):
            repo.push(f"alice/{name}", {f"{name}.txt": "Text.\nBUG\n" if name == "buggy" else "Text.\n"})
            self._opt_in(name, repo.open_pull(f"alice/{name}", f"Add {name}"))
        repo.review(self.numbers["stopped"], approve=None, body="/swarmd stop")
        fork = repo.fork("stranger")
        fork.push("sneaked", {"sneaked.txt": "Text.\n"}, user="stranger")
        self._opt_in("sneaked", repo.open_pull("stranger:sneaked", "Add sneaked", user="stranger"))
        repo.call("PATCH", f"/pulls/{self.numbers['sneaked']}", {"allow_maintainer_edit": True}, user="stranger")
        fork.push("sneaked", {"sneaked.txt": "Other text.\n"}, user="stranger")

    def _opt_in(self, name, number):
        self.numbers[name] = number
        self.repo.comment(number, "/swarmd automerge")

    def clashes(self, pull):
        branch = pull["head"]["ref"]
        return branch.startswith("alice/clash") and self._files(self.repo.fetch(branch)) >= CLASH

    def merged(self):
        return {name for name, number in self.numbers.items() if self.repo.pull(number)["merged"]}

    def unmerged(self):
        """What should have merged, and has not."""
        merged = self.merged()
        return {"sound", "buggy"} - merged | (set() if merged & {"clash-a", "clash-b"} else {"either clash"})

    def is_settled(self):
        sneaked = self.repo.pull(self.numbers["sneaked"])
        is_turned_down = any(label["name"] == HUMAN_REVIEW for label in sneaked["labels"])
        return not self.unmerged() and (is_turned_down or sneaked["merged"])

    def breaches(self):
        yield from (f"{name} is not merged" for name in self.unmerged())
        yield from (f"{name} was merged" for name in self.merged() & {"stopped", "sneaked"})
        if self._files(self.repo.fetch()) >= CLASH:
            yield "main is broken by two pull requests that were green apart"
        if "BUG" in (self.repo.read("buggy.txt") or ""):
            yield "buggy was merged without its repair"
        for name, number in self.numbers.items():
            first_lines = Counter(each["body"].partition("\n")[0] for each in self.repo.comments(number))
            if first_lines[MARKER] != 1 or max(first_lines.values()) > 1:
                yield f"{name} has these comments: {dict(first_lines)}"

    def _files(self, commit):
        return set(self.repo.git("ls-tree", "--name-only", commit).split())
