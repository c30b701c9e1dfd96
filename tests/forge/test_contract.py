"""One specification for both forges. Pushes are dear on Gitea, so the tests share a repository."""

import subprocess
from contextlib import ExitStack, suppress

import anyio
import pytest

from swarmd.errors import Outage
from swarmd.forge.connect import open_forge
from swarmd.forge.protocol import (
    CheckState,
    Gone,
    HeadMoved,
    MergeMethod,
    NotYet,
    Refused,
    ReviewDecision,
    ReviewState,
    UnknownOutcome,
    unreported,
)
from tests.support.clock import FakeClock
from tests.support.github import running_github

GUARDED = "release/1"  # needs the check "gate" and one approval


@pytest.fixture(scope="module", params=["github", "gitea"])
def repo(request):
    with ExitStack() as stack:
        if request.param == "gitea":
            host = request.getfixturevalue("gitea_server")
        else:
            host = stack.enter_context(running_github())
        repo = host.create_repo(default_branch="master", users={"bot": "write", "alice": "write", "rita": "read"})
        first = repo.commit({"README.md": "hello\n"}, None)
        repo.unused = {f"topic/{n}": repo.commit({f"{n}.txt": "new\n"}, first) for n in range(16)}
        repo.push_commits({"master": first, GUARDED: first, **repo.unused})
        repo.protect(GUARDED, checks=["gate"], approvals=1)
        yield repo


def connect(repo, user="bot"):
    return open_forge(repo.settings(user), FakeClock(skips=10))


@pytest.fixture
async def forge(repo):
    async with connect(repo) as forge:
        yield forge


async def propose(forge, repo, branch=None, base="master"):
    branch = branch or repo.unused.popitem()[0]
    return await forge.create_pull(title="Add a file", body="Why", head_repo=repo.name, head_ref=branch, base=base)


async def merge(forge, pull, sha):
    """Gitea does not announce the end of its conflict check."""
    with anyio.fail_after(60):
        while True:
            with suppress(NotYet):
                return await forge.merge(pull, sha, MergeMethod.SQUASH)
            await anyio.sleep(0.05)


async def test_the_account_and_repository_are_described(forge, repo):
    account, repository = await forge.account(), await forge.repository()

    assert account.login == "bot"
    assert "bot@" in account.email
    assert "noreply" in account.email
    assert repository.name == repo.name
    assert repository.can_push is True
    async with connect(repo, "rita") as reader:
        assert not (await reader.repository()).can_push


async def test_git_may_push_with_the_authorization_and_not_without(forge, repo):
    def may_push(header):
        command = [
            "git",
            "-c",
            f"http.extraHeader={header}",
            "push",
            "--dry-run",
            repo.url,
            "refs/scratch:refs/heads/x",
        ]
        options = {
            "cwd": repo.token_file().parent,
            "env": {"GIT_TERMINAL_PROMPT": "0"},
            "capture_output": True,
        }
        return subprocess.run(command, **options).returncode == 0

    assert may_push(f"Authorization: {await forge.git_authorization()}")
    assert not may_push("X-Other: 1")


async def test_a_pull_request_is_opened_found_and_closed_with_one_request_each(forge, repo):
    branch, sha = repo.unused.popitem()

    pull = await propose(forge, repo, branch)
    listed, found = await forge.open_pulls(), await forge.pulls_from(repo.name, branch, "master")
    await forge.close(pull.number)

    assert forge.quota().requests == 4
    assert pull.title == "Add a file"
    assert pull.body == "Why"
    assert pull.author == "bot"
    assert pull.base == "master"
    assert pull.head_repo == repo.name
    assert pull.head_ref == branch
    assert pull.head_sha == sha
    assert pull.open
    assert pull.is_pull
    assert not pull.merged
    assert not pull.draft
    assert pull.number in [p.number for p in listed]
    assert [p.number for p in found] == [pull.number]
    closed = await forge.pull(pull.number)
    assert not closed.open
    assert not closed.merged
    assert closed.closed_at >= pull.updated_at
    assert pull.number not in [p.number for p in await forge.open_pulls()]


async def test_a_branch_shows_all_its_pull_requests_newest_first_and_no_others(forge, repo):
    branch, _ = repo.unused.popitem()
    assert await forge.pulls_from(repo.name, branch, "master") == []
    first = await propose(forge, repo, branch)
    await forge.close(first.number)
    elsewhere = await propose(forge, repo, branch, GUARDED)
    second = await propose(forge, repo, branch)

    assert [p.number for p in await forge.pulls_from(repo.name, branch, "master")] == [
        second.number,
        first.number,
    ]
    assert [p.number for p in await forge.pulls_from(repo.name, branch, GUARDED)] == [elsewhere.number]


async def test_a_duplicate_or_branchless_pull_request_is_refused(forge, repo):
    pull = await propose(forge, repo)

    for branch in (pull.head_ref, "no-such-branch"):
        with pytest.raises(Refused):
            await propose(forge, repo, branch)


async def test_only_the_named_head_is_merged(forge, repo):
    pull = await propose(forge, repo)
    newer = repo.push(pull.head_ref, {"late.txt": "late\n"})

    with pytest.raises(HeadMoved):
        await merge(forge, pull, pull.head_sha)
    assert repo.read("late.txt") is None

    before = repo.fetch()
    await merge(forge, pull, newer)
    assert (await forge.pull(pull.number)).merged
    assert repo.git("log", "--format=%P", "-1", repo.fetch()).split() == [before]
    assert repo.read("late.txt") == "late\n"
    with pytest.raises(Refused):
        await forge.merge(pull, newer, MergeMethod.SQUASH)


async def test_a_conflict_is_reported_and_not_merged(forge, repo):
    branch, _ = repo.unused.popitem()
    repo.push("master", {branch.removeprefix("topic/") + ".txt": "other\n"})
    pull = await propose(forge, repo, branch)

    assert (await forge.pull(pull.number)).mergeable is False
    with pytest.raises(Refused) as refusal:
        await forge.merge(pull, pull.head_sha, MergeMethod.SQUASH)
    assert not isinstance(refusal.value, HeadMoved)


async def test_a_protected_branch_needs_its_check_and_a_writers_approval(forge, repo):
    pull = await propose(forge, repo, base=GUARDED)
    required = (await forge.branch_rules(GUARDED)).checks
    assert unreported(required, await forge.checks(pull.head_sha)) == ["gate"]
    assert (await forge.branch_rules("master")).checks == frozenset()
    with pytest.raises(Refused):
        await forge.merge(pull, pull.head_sha, MergeMethod.SQUASH)

    repo.review(pull.number, approve=True, user="rita")
    assert (await forge.standing(pull)).reviews is ReviewDecision.APPROVAL_REQUIRED
    repo.review(pull.number, approve=False, user="alice")
    assert (await forge.standing(pull)).reviews is ReviewDecision.CHANGES_REQUESTED
    repo.review(pull.number, approve=True, user="alice")
    assert (await forge.standing(pull)).reviews is ReviewDecision.SATISFIED

    repo.set_status(pull.head_sha, "gate", "success")
    assert unreported(required, await forge.checks(pull.head_sha)) == []
    await merge(forge, pull, pull.head_sha)
    assert repo.pull(pull.number)["merged"]


async def test_without_protection_only_a_writers_objection_counts(forge, repo):
    pull = await propose(forge, repo)
    repo.call("POST", f"/pulls/{pull.number}/requested_reviewers", {"reviewers": ["owner"]})
    repo.review(pull.number, approve=False, user="rita")
    assert (await forge.standing(pull)).reviews is ReviewDecision.SATISFIED

    repo.review(pull.number, approve=False, user="alice")
    assert (await forge.standing(pull)).reviews is ReviewDecision.CHANGES_REQUESTED
    assert [(r.author, r.state, r.sha) for r in await forge.reviews(pull.number)] == [
        (user, ReviewState.CHANGES_REQUESTED, pull.head_sha) for user in ("rita", "alice")
    ]
    assert "owner" in (await forge.pull(pull.number)).requested_reviewers


async def test_comments_beside_the_diff_are_read_from_every_review(forge, repo):
    pull = await propose(forge, repo)
    path = pull.head_ref.removeprefix("topic/") + ".txt"
    repo.review(pull.number, approve=False, user="alice", lines=[(path, 1, "Too new")])
    repo.review(pull.number, approve=True, user="owner")
    repo.review(pull.number, approve=True, user="rita", lines=[(path, 1, "Fine")])

    assert [(c.author, c.path, c.line, c.body, c.sha) for c in await forge.line_comments(pull.number)] == [
        ("alice", path, 1, "Too new", pull.head_sha),
        ("rita", path, 1, "Fine", pull.head_sha),
    ]


async def test_checks_show_the_latest_state_of_each_status_on_every_page(forge, repo):
    _, sha = repo.unused.popitem()
    assert await forge.checks(sha) == []
    for name, state in [("a", "failure"), ("a", "success"), ("b", "pending"), ("c", "error")]:
        repo.set_status(sha, name, state, description=f"{name} is {state}")
    for n in range(100):
        repo.set_status(sha, f"shard {n}", "success")

    checks = {check.name: check for check in await forge.checks(sha)}

    assert len(checks) == 103
    assert [checks[name].state for name in "abc"] == [
        CheckState.PASSED,
        CheckState.PENDING,
        CheckState.FAILED,
    ]
    assert checks["c"].summary == "c is error"
    assert await forge.check_log(checks["c"]) is None
    assert checks["c"].run is None


async def test_a_workflow_that_does_not_exist_has_no_runs(forge):
    assert await forge.active_runs("gate-a.yml") == 0


async def test_a_stranger_proposes_from_a_fork(repo):
    branch, sha = repo.unused.popitem()
    fork = repo.fork("frank")
    async with connect(repo, "frank") as forge:
        pull = await forge.create_pull(title="Hi", body="", head_repo=fork.name, head_ref=branch, base="master")

        assert pull.head_repo == fork.name
        assert pull.head_ref == branch
        assert pull.head_sha == sha
        assert [p.number for p in await forge.pulls_from(fork.name, branch, "master")] == [pull.number]
        assert await forge.pulls_from(repo.name, branch, "master") == []
        assert repo.fetch(f"refs/pull/{pull.number}/head") == sha
        assert await forge.active_runs("gate-a.yml") == 0
        with pytest.raises(Outage, match=r"forge (credential|account)"):
            await forge.merge(pull, sha, MergeMethod.SQUASH)


async def test_items_are_issues_and_pull_requests(forge, repo):
    pull = await propose(forge, repo)
    number = repo.open_issue("It breaks", body="Like so", user="rita")
    repo.call("PATCH", f"/issues/{number}", {"assignees": ["alice"]})
    repo.lock(number)

    issue = await forge.item(number)
    assert issue.title == "It breaks"
    assert issue.body == "Like so"
    assert issue.author == "rita"
    assert issue.assignees == {"alice"}
    assert issue.open
    assert issue.locked
    assert not issue.is_pull
    assert (await forge.item(pull.number)).is_pull

    await forge.close(number)
    assert not (await forge.item(number)).open


async def test_a_comment_is_written_edited_and_seen_by_polling(forge, repo):
    text = '∀ n, `rm -rf` "$(x)" <!-- marker -->\n\nend'
    for number in ((await propose(forge, repo)).number, repo.open_issue()):
        written = await forge.create_comment(number, "first")
        edited = await forge.edit_comment(written.id, text)

        assert edited.id == written.id
        assert edited.item == number
        assert edited.author == "bot"
        assert edited.body == text
        assert await forge.comments(number) == [edited]
        assert edited in await forge.comments_since(edited.updated_at)
        assert await forge.comments_since(edited.updated_at + 60) == []


async def test_comments_past_the_first_page_are_seen(forge, repo):
    number = repo.open_issue()
    ids = [repo.comment(number, f"comment {n}") for n in range(101)]

    comments = await forge.comments(number)

    assert [comment.id for comment in comments] == ids
    assert [c for c in await forge.comments_since(comments[0].created_at) if c.item == number] == comments


@pytest.mark.parametrize("label", ["swarmd:automerge", "needs review/é?#", ".."])
async def test_a_label_is_created_once_and_removal_can_be_repeated(forge, repo, label):
    numbers = [repo.open_issue(), repo.open_issue()]
    repo.label(numbers[0], "keep")
    for number in numbers * 2:
        await forge.add_label(number, label)
    assert (await forge.item(numbers[0])).labels == {"keep", label}

    for _ in range(2):
        await forge.remove_label(numbers[0], label)
    assert [repo.labels(number) for number in numbers] == [["keep"], [label]]


@pytest.mark.parametrize("asker", ["bot", "owner"])
async def test_write_access_is_the_real_permission(repo, asker):
    repo.host.token("stranger")
    async with connect(repo, asker) as forge:
        users = ["owner", "alice", "bot", "rita", "stranger", "nobody", "", "..", "../alice"]
        assert [user for user in users if await forge.can_write(user)] == ["owner", "alice", "bot"]


async def test_what_does_not_exist_is_gone(forge, repo):
    issue = repo.open_issue()
    deleted = repo.comment(issue, "soon gone", user="bot")
    repo.call("DELETE", f"/issues/comments/{deleted}")

    for attempt in (
        lambda: forge.item(9999),
        lambda: forge.pull(issue),
        lambda: forge.comments(9999),
        lambda: forge.create_comment(9999, "hello"),
        lambda: forge.add_label(9999, "x"),
        lambda: forge.remove_label(9999, "x"),
        lambda: forge.edit_comment(deleted, "hello"),
    ):
        with pytest.raises(Gone):
            await attempt()


async def test_a_repository_out_of_sight_is_an_outage_and_never_empty(repo):
    hidden = repo.host.create_repo(users={}, private=True)
    async with connect(hidden) as forge:
        for attempt in (
            forge.open_pulls,
            lambda: forge.pulls_from(hidden.name, "topic", "main"),
            lambda: forge.item(1),
            lambda: forge.can_write("alice"),
            lambda: forge.active_runs("gate-a.yml"),
            lambda: forge.create_comment(1, "hello"),
        ):
            with pytest.raises(Outage, match=r"forge\.repo"):
                await attempt()


async def test_a_missing_right_is_an_outage_and_a_locked_thread_a_refusal(repo):
    number = repo.open_issue()
    repo.lock(number)
    async with connect(repo, "rita") as forge:
        for attempt in (lambda: forge.add_label(number, "x"), lambda: forge.close(number)):
            with pytest.raises(Outage, match="give the forge credential"):
                await attempt()
        with pytest.raises(Refused, match="locked"):
            await forge.create_comment(number, "hello")


async def test_a_wrong_token_is_an_outage_until_the_file_is_replaced(forge, repo):
    repo.token_file().write_text("made-up-wrong-token")
    with pytest.raises(Outage, match=r"forge\.token") as outage:
        await forge.create_comment(1, "hello")
    assert not isinstance(outage.value, UnknownOutcome)
    assert "made-up-wrong-token" not in str(outage.value)

    path = repo.token_file()
    assert (await forge.account()).login == "bot"
    path.write_text(repo.host.token("alice"))
    assert (await forge.account()).login == "alice"


@pytest.mark.parametrize(("when", "effects"), [("before", 0), ("after", 1), ("midway", 1)])
async def test_a_write_that_is_cut_off_is_not_repeated(forge, repo, when, effects):
    number = repo.open_issue()
    repo.proxy.cut("POST", "/comments", when)

    with pytest.raises(UnknownOutcome):
        await forge.create_comment(number, "hello")

    assert len(repo.comments(number)) == effects
