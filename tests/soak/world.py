"""One seeded run: hosts at work on a repository on Gitea, the faults that they meet, and their settling."""

import contextlib
import itertools
import re
import subprocess
import time
from collections import Counter
from random import Random
from typing import NamedTuple

from swarmd.git.mirror import SOURCING_LEASE
from tests.soak.faults import FAULTS, target
from tests.soak.hosts import LEASE_SECONDS, Host
from tests.soak.pulls import PeoplesPulls
from tests.support.swarm import PROJECT, easy, goal_files

CHECK_SECONDS = 0.5
LULL_SECONDS = 20
STALL_SECONDS, SKIP_SECONDS = 2, 320


class Rewrite(NamedTuple):
    """A force-push, and what it took off main."""

    began: float
    ended: float
    proofs: set
    goals: set


class World:
    """Odd seeds are a fleet on PostgreSQL. Seeds 2 and 3 of every four land by pull request."""

    def __init__(self, folder, seed, gitea, postgres, faults, broken="", maintains=True):
        self.random, self.folder, self.count = Random(seed), folder, faults
        self.postgres, self.by_pull = postgres if seed % 2 else None, seed % 4 > 1
        self.url = self.postgres and self.postgres.database()
        goals = [goal_files(f"{'plain' if n % 3 else 'tricky'}-{n}", easy(n + 1)) for n in range(4)]
        self.repo = gitea.create_repo(PROJECT | {path: text for goal in goals for path, text in goal.items()})
        if self.by_pull:
            rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["gate"]}
            for right, names in (("push", "push_whitelist"), ("force_push", "force_push_allowlist")):
                rule |= {f"enable_{right}": True, f"enable_{names}": True, f"{names}_usernames": ["owner"]}
            self.repo.call("POST", "/branch_protections", rule)
        self.cap = 2 + faults // 20
        self.hosts = [Host(folder / f"host{n}", self.repo, broken) for n in range(2 if self.by_pull else 3)]
        for host in self.hosts:
            host.configure(repo={"land": "pr" if self.by_pull else "direct"}, budget={"day_usd": self.cap})
            host.configure(store={"url": self.url} if self.url else {})
        self.pulls = None
        if maintains:
            self.pulls = PeoplesPulls(self.repo)
            for host in self.hosts if self.postgres else self.hosts[:1]:  # only hosts that share a store share the jobs
                host.configure(maintain={"provider": "flat", "merge": True})
        self.injected, self.to_resume = Counter(), set()
        self.rewrites, self.full_disks, self.open_together = [], [], set()
        self._heads, self._progress = {}, (None, time.monotonic())

    def __str__(self):
        stores = "on PostgreSQL" if self.postgres else "on SQLite"
        return f"{len(self.hosts)} hosts {stores}, landing {'by pull request' if self.by_pull else 'directly'}"

    def torment(self, kinds=tuple(FAULTS)):
        """The seed fixes the faults, their order and their lengths, though not what each one interrupts."""
        kinds = [kind for kind in kinds if self.postgres or kind != "restart_database"]
        rounds = (kind for _ in itertools.count() for kind in self.random.sample(kinds, len(kinds)))
        active = {}
        self._tend_until(lambda: self.journal(), 120)
        try:
            for number, kind in enumerate(itertools.islice(rounds, self.count)):
                if number and not number % len(FAULTS):
                    self._lull(active)
                host, stack = self.random.choice(self.hosts), contextlib.ExitStack()
                if earlier := active.pop(target(kind, host), None):
                    earlier[1].close()
                stack.enter_context(FAULTS[kind](self, host, self.random))
                longest = 1.6 * LEASE_SECONDS if kind == "freeze" else 1.5 if kind == "restart_database" else 3.5
                active[target(kind, host)] = time.monotonic() + self.random.uniform(0.2, longest), stack
                self.injected[kind] += 1
                with (self.folder / "faults").open("a") as log:
                    print(f"{time.time():.2f} {kind} {host.name}", file=log)
                next_fault = time.monotonic() + self.random.uniform(0.3, 2.2)
                while time.monotonic() < next_fault:
                    self._tend_and_heal(active)
        finally:
            for _, stack in active.values():
                stack.close()

    def _lull(self, active):
        """Under unbroken faults the pool never empties. So each round waits for a sourcing cycle, and strikes it."""
        before, deadline = len(self.cycles()), time.monotonic() + LULL_SECONDS
        while len(self.cycles()) == before and time.monotonic() < deadline:
            self._tend_and_heal(active)

    def _tend_and_heal(self, active):
        self._tend()
        for key in [key for key, (end, _) in active.items() if end < time.monotonic()]:
            active.pop(key)[1].close()

    def settle(self, seconds):
        """Lets the work run out, then stops the daemons. What is left is for the checks to find."""
        for host in self.hosts:
            (host.shared / "barren").touch()
        self._tend_until(self._is_quiet, seconds)
        self.last_states = {host.name: host.ask("status").get("arms") for host in self.hosts}
        self.left_while_running = self.leftovers()  # a daemon that stops tidies up, which must not be needed
        for host in self.hosts:
            host.daemon.terminate()
        for host in self.hosts:
            with contextlib.suppress(subprocess.TimeoutExpired):
                host.daemon.wait(15)

    def _is_quiet(self):
        if self.goals(self.repo.fetch(), "open") or self.leftovers() or (self.pulls and not self.pulls.is_settled()):
            return False
        # A fruitless cycle's backoff keeps the next one from starting under the checks.
        arms = [host.ask("status").get("arms") for host in self.hosts]
        return all(
            each and "backing off" in each["source"]["reason"] and each["dispatch"]["state"] == "idle" for each in arms
        )

    def leftovers(self):
        branches = self.repo.branches()
        left = [f"the branch {name}" for name in branches.keys() - {"main", "claims"} if not name.startswith("alice/")]
        left += [f"pull request #{pull['number']}" for pull in self.repo.pulls() if pull["user"]["login"] == "bot"]
        left += self.hosts[0].claims()
        if self.repo.git("ls-remote", "origin", SOURCING_LEASE):
            left += re.findall(r'"owner":"[^"]+"', self.repo.read("lease.json", SOURCING_LEASE))
        return left + [f"a workspace on {host.name}" for host in self.hosts for _ in host.disk.glob("work/*/workspace")]

    def journal(self):
        return sorted((note for host in self.hosts for note in host.journal()), key=lambda note: note.at)

    def cycles(self):
        return [note for note in self.journal() if (note.what, note.subject) == ("began", "sourcing")]

    def goals(self, commit, status):
        paths = self.repo.git("grep", "-c", "", commit, "--", "goals/*.aisp")
        others = self.repo.git("grep", "-L", f"status≜{status}", commit, "--", "goals/")
        return set(re.findall(r"goals/(.+)\.aisp", paths)) - set(re.findall(r"goals/(.+)\.aisp", others))

    def rewrite_main(self, depth):
        """Replaces main's last commits with another one."""
        while True:
            began, tip = time.time(), self.repo.fetch()
            base = self.repo.git("rev-list", "--first-parent", f"-{depth + 1}", tip).split()[-1]
            sha = self.repo.commit({"NOTES.md": f"{began}\n"}, base, user="owner", message="Rewrite history")
            try:
                self.repo.git("push", "--quiet", f"--force-with-lease=main:{tip}", "origin", f"{sha}:refs/heads/main")
            except AssertionError:
                if self.repo.fetch() == tip:
                    raise
            else:
                added = self.repo.git("diff", "--name-only", "--diff-filter=A", base, tip, "--", "goals")
                proofs = self.goals(tip, "proved") - self.goals(base, "proved")
                self.rewrites.append(Rewrite(began, time.time(), proofs, set(re.findall(r"goals/(.+)\.aisp", added))))
                return

    def _tend_until(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            for _ in range(3):
                self._tend()

    def _tend(self):
        """Plays systemd, the operator and CI, and skips the long waits."""
        time.sleep(0.2)
        for host in self.hosts:
            host.keep_running()
        self.to_resume = {host for host in self.to_resume if "message" not in host.ask("resume", target="all")}
        if self.by_pull or self.pulls:
            self._run_checks()
        progress, now = sum(note.what == "wrote" for note in self.journal()), time.monotonic()
        if progress != self._progress[0]:
            self._progress = progress, now
        elif progress and now > self._progress[1] + STALL_SECONDS and self._is_waiting():
            self._progress = progress, now
            for host in self.hosts:
                host.skipped += SKIP_SECONDS
                host.set_clock()

    def _is_waiting(self):
        """Time is not skipped under a host that works, nor once the sourcer's backoff is all that is left."""
        arms = [host.ask("status").get("arms") for host in self.hosts]
        if not all(arms) or any(arm["state"] == "busy" for each in arms for arm in each.values()):
            return False
        is_closing = (self.hosts[0].shared / "barren").exists()
        return not (is_closing and all("backing off" in each["source"]["reason"] for each in arms) and self._is_quiet())

    def _run_checks(self):
        pulls = self.repo.call("GET", "/pulls?state=open&limit=50")
        subjects = Counter(pull["title"].partition(":")[0] for pull in pulls)
        self.open_together |= {subject for subject, count in subjects.items() if count > 1}
        for pull in pulls:
            sha = pull["head"]["sha"]
            if time.monotonic() > self._heads.setdefault(sha, time.monotonic() + CHECK_SECONDS):
                self._heads[sha] = float("inf")
                self.repo.set_status(sha, "gate", "failure" if self.pulls and self.pulls.clashes(pull) else "success")

    def close(self):
        for host in self.hosts:
            host.close()
