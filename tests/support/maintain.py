"""A small Python repository on a forge, with the maintain arm and a scripted agent.

Unless a test says otherwise, the reviewer objects to any file that holds "BUG", and the repairer removes that line.
"""

import contextlib
import hmac
import json
from functools import partial
from itertools import count

import anyio
import pytest

from swarmd.maintenance import job_queue
from swarmd.maintenance.job import Intent
from swarmd.maintenance.states import JobState
from swarmd.maintenance.wording import MARKER
from tests.support.swarm import WAITS, Swarm, past_outages, until, writes

CALC = "def add(a, b):\n    return a + b\n"
BROKEN = "def add(a, b):\n    return a - b\n"
TEST = "import calc\n\nassert calc.add(2, 3) == 5, 'add is wrong'\n"
FILES = {"calc.py": CALC, "check.py": TEST, ".gitignore": "__pycache__/\n"}
CHECKS_ITSELF = {"validation": ["sh -n /dev/null && ! grep -n 'a - b' calc.py"], "validation_is_check": True}
SECRET = "made-up-webhook-secret"


def verdict(kind="pass", *findings, summary="Looks right."):
    found = [{"text": each} if isinstance(each, str) else each for each in findings]
    return writes(json.dumps({"verdict": kind, "summary": summary, "findings": found}))


def answer(*actions, title="Fix it", summary="Fixed.", outcome="done"):
    return writes(json.dumps({"outcome": outcome, "summary": summary, "title": title, "actions": actions}))


def action(kind, target, **more):
    return {"action": kind, "target": target, "reason": "It repeats another."} | more


REVIEWS = f"if grep -rqs BUG --exclude-dir=.git .; then\n{verdict('needs_changes', 'A bug.')}\nelse\n{verdict()}\nfi"
WAITS_TO_PASS = f"{WAITS}\n{verdict()}"
REPAIRS = f"sed -i '/BUG/d; s/a - b/a + b/' *.py\n{answer()}"


def job_file(repo, intent, candidates=(), actions=(), body="", **fields):
    fields = {"repo": repo, "cluster_id": "errand", "mode": "execute", "job_intent": intent} | fields
    fields |= {"allowed_actions": list(actions), "candidates": [f"#{number}" for number in candidates]}
    return "---\n" + "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items()) + f"---\n{body}\n"


def delivery(name, payload, secret=SECRET):
    """The keywords of a webhook's POST."""
    body = json.dumps(payload).encode()
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Event": name, "X-GitHub-Delivery": "1"}
    return {"content": body, "headers": headers}


class Project(Swarm):
    def __init__(self, folder, repo):
        super().__init__(folder, repo)
        self._branches = count(1)
        self.agent()
        provider = self.script("agent", '. "$SHARED/$SWARMD_TASK.sh"')
        self.configure(cache_dir=folder / "cache", prove={"enabled": False}, maintain={"provider": provider})
        self.configure(repo={"poll_seconds": 0.5}, maintain={"merge": True, "close": True})

    def agent(self, review=REVIEWS, repair=REPAIRS):
        for task, script in (("review", review), ("repair", repair)):
            (self.shared / f"{task}.sh").write_text(script + "\n")

    def listen(self):
        (secret := self.folder / "webhook-secret").write_text(SECRET)
        self.configure(maintain={"webhook_port": 0, "webhook_secret": {"file": secret}})

    def pull(self, files=None, command=None, *, user="alice", green=False, **options):
        """Opens a pull request, from a fork if its author is a stranger, and gives its number."""
        branch = f"change-{next(self._branches)}"
        source = self.repo if user in ("alice", "bot") else self.fork_of(user)
        sha = source.push(branch, files or {f"{branch}.py": "x = 1\n"}, user=user)
        number = self.repo.open_pull(branch if source is self.repo else f"{user}:{branch}", user=user, **options)
        if green:
            self.repo.set_status(sha, "ci", "success")
        if command:
            self.say(number, command)
        return number

    def fork_of(self, user):
        forks = vars(self).setdefault("_forks", {})
        return forks.get(user) or forks.setdefault(user, self.repo.fork(user))

    def say(self, number, command, user="alice"):
        return self.repo.comment(number, f"/swarmd {command}", user=user)

    def comment_event(self, number, comment_id):
        comment = next(each for each in self.repo.comments(number) if each["id"] == comment_id)
        payload = {"action": "created", "comment": comment, "issue": {"number": number}, "sender": comment["user"]}
        return delivery("issue_comment", payload | {"repository": {"full_name": self.repo.name}})

    def head(self, number):
        return self.repo.pull(number)["head"]["sha"]

    def push_to(self, number, files):
        """Pushes as the pull request's author."""
        pull = self.repo.pull(number)
        user = pull["user"]["login"]
        source = self.repo if user in ("alice", "bot") else self.fork_of(user)
        return source.push(pull["head"]["ref"], files, user=user)

    def pass_checks(self, number):
        self.repo.set_status(self.head(number), "ci", "success")

    def is_merged(self, number):
        return self.repo.pull(number)["merged"]

    def is_open(self, number):
        return self.repo.call("GET", f"/issues/{number}")["state"] == "open"

    def shown(self, number):
        """The daemon's one comment, or an empty text."""
        own = [each["body"] for each in self.repo.comments(number) if each["body"].startswith(MARKER)]
        assert len(own) <= 1, own
        return "".join(own)

    def called(self, number):
        """The daemon's comments that call for a person."""
        return [each["body"] for each in self.repo.comments(number) if each["body"].startswith("<!-- swarmd call")]

    def runs(self):
        return [task for _, task in self.calls()]

    def writes(self):
        """What the daemon has sent that changes something."""
        sent = (each for each in self.repo.proxy.requests if each.method != "GET" and each.body != b"0000")
        return [each for each in sent if not each.path.endswith(("graphql", "git-upload-pack"))]

    def job(self, intent, candidates=(), actions=(), **fields):
        return {"name": "job.md", "content": job_file(self.repo.name, intent, candidates, actions, **fields)}

    @contextlib.asynccontextmanager
    async def running(self, clock=None):
        async with self.daemon(clock) as daemon:

            async def jobs():
                return (await daemon.ask("job_list", limit=1000))["jobs"][::-1]

            async def reaches(state, intent=None):
                """Waits until the newest job with this intent, or with none named any job, is in this state."""

                async def found():
                    known = sorted(await jobs(), key=lambda job: job["id"])
                    looked_at = [job for job in known if job["intent"] == intent][-1:] if intent else known
                    return [job for job in looked_at if job["state"] == state]

                return (await until(daemon, found))[0]

            async def job_at_rest(intent=Intent.AUTOMERGE):
                """Has every job look at the forge as it is now, and gives this one once all is at rest."""
                await daemon.intake.poll_comments()
                numbers = [pull.number for pull in (await daemon.view.refresh()).pulls]
                await daemon.store.run(job_queue.wake, *numbers)
                daemon.notifier.wake_arms()
                await past_outages(daemon)
                return await reaches(JobState.WAITING, intent)

            async def stumbles(attempts=0, outages=0):
                """Waits until a job has failed so often, or has met so many outages in a row, and gives it."""

                async def found():
                    entries = [await daemon.store.run(job_queue.get, job["id"]) for job in await jobs()]
                    return [each for each in entries if each.attempts >= attempts and each.outages >= outages]

                return (await until(daemon, found))[0]

            daemon.jobs, daemon.reaches, daemon.job_at_rest, daemon.stumbles = jobs, reaches, job_at_rest, stumbles
            daemon.past_outages = partial(past_outages, daemon)
            yield daemon

    async def settle(self, *files, clock=None):
        """Adds these jobs, runs until nothing more happens by itself, and gives every job, oldest first."""
        async with self.running(clock) as daemon:
            for file in files:
                assert "error" not in (added := await daemon.ask("job_add", **file)), added
            with anyio.fail_after(90):
                await daemon.lifecycle.settled()
            return sorted(await daemon.jobs(), key=lambda job: job["id"])


@pytest.fixture
def projects(tmp_path):
    """`projects(host)` makes one on that forge; with `repo`, one more host on that repository."""
    made = []

    def make(host, repo=None):
        repo = repo or host.create_repo(FILES, default_branch="master")
        made.append(Project(tmp_path / f"project{len(made)}", repo))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def project(projects, github):
    return projects(github)
