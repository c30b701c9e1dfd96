"""What only Gitea has."""

import pytest

from swarmd.errors import Outage
from swarmd.forge.connect import open_forge
from swarmd.forge.protocol import Check, CheckState, MergeMethod, Refused, ReviewDecision, unreported
from swarmd.runtime.clock import Clock
from tests.support.gitea import GiteaRepo

JOB = "  {}:\n    runs-on: {}\n    steps:\n      - run: make\n"


def connect(repo, user="bot"):
    return open_forge(repo.settings(user), Clock())


async def test_owners_see_the_runs_and_logs_of_actions(gitea):
    workflow = "on: push\njobs:\n" + JOB.format("lint", "absent") + JOB.format("tests", "any")
    repo = gitea.create_repo({".gitea/workflows/ci.yml": workflow})
    repo.run_job("collecting\nFAILED test_it", passes=False)

    async with connect(repo, "owner") as owner, connect(repo) as writer:
        (failed,) = [check for check in await owner.checks(repo.fetch()) if "tests" in check.name]

        assert failed.state is CheckState.PENDING  # the other job of its run has not ended
        assert (await owner.check_log(failed)).endswith("FAILED test_it\n")
        assert await owner.active_runs("ci.yml") == 1
        assert await writer.check_log(failed) is None
        with pytest.raises(Outage, match="only to the owners"):
            await writer.active_runs("ci.yml")


async def test_a_team_that_only_reads_is_never_taken_for_writers(gitea):
    gitea.call("POST", "/orgs", {"username": "acme"})
    gitea.call("POST", "/orgs/acme/repos", {"name": "widgets"})
    repo = GiteaRepo(gitea, "acme/widgets", "main")

    def add_team(user, code, other):
        gitea.token(user)
        units = {"repo.code": code, "repo.issues": other, "repo.pulls": other}
        fields = {"name": f"team-{user}", "includes_all_repositories": True, "units_map": units}
        team = gitea.call("POST", "/orgs/acme/teams", {**fields, "permission": "read"})
        gitea.call("PUT", f"/teams/{team['id']}/members/{user}")

    add_team("bot", "write", "write")
    add_team("alice", "write", "read")
    async with connect(repo) as writer, connect(repo, "owner") as admin:
        assert await writer.can_write("alice")
        assert await admin.can_write("alice")

        add_team("rita", "read", "write")
        with pytest.raises(Outage, match="owner of the organisation"):
            await writer.can_write("rita")
        assert [await admin.can_write(user) for user in ("bot", "rita")] == [True, False]


async def test_drafts_dismissals_deleted_branches_and_patterns_are_understood(gitea):
    repo = gitea.create_repo()
    first = repo.commit({"a": "1"}, None)
    repo.push_commits({"main": first, "my/topic": repo.commit({"a": "2"}, first)})
    repo.protect("main", checks=["ci / *"], approvals=1)
    number = repo.open_pull("my/topic", "WIP: not ready")
    repo.review(number, approve=True)

    async with connect(repo) as forge:
        pull = await forge.pull(number)
        assert pull.draft is True
        assert pull.mergeable is None
        with pytest.raises(Refused):
            await forge.arm_auto_merge(pull, pull.head_sha, MergeMethod.SQUASH)

        required = (await forge.branch_rules("main")).checks
        assert unreported(required, [Check("ci / tests (push)", CheckState.PENDING)]) == []
        assert unreported(required, [Check("other", CheckState.PASSED)]) == ["ci / *"]

        (review,) = await forge.reviews(number)
        repo.call("POST", f"/pulls/{number}/reviews/{review.id}/dismissals", {"message": "Too soon"})
        assert (await forge.standing(pull)).reviews is ReviewDecision.APPROVAL_REQUIRED

        repo.close(number)
        repo.call("DELETE", "/branches/my/topic")
        assert [p.head_ref for p in await forge.pulls_from(repo.name, "my/topic", "main")] == ["my/topic"]


async def test_labels_that_share_a_name_are_all_removed_and_no_more_are_made(gitea):
    repo = gitea.create_repo()
    number = repo.open_issue()
    for _ in range(2):
        repo.call("POST", "/labels", {"name": "twin", "color": "#cccccc"})

    async with connect(repo) as forge:
        await forge.add_label(number, "twin")
        assert repo.labels(number) == ["twin", "twin"]
        await forge.remove_label(number, "twin")

    assert repo.labels(number) == []
    assert len(repo.call("GET", "/labels")) == 2


async def test_a_list_is_read_from_a_server_with_smaller_pages(gitea):
    repo = gitea.create_repo()
    issue = repo.open_issue()
    ids = [repo.comment(issue, f"number {n}") for n in range(5)]

    def with_small_pages(request):
        request.path = request.path.replace("limit=50", "limit=2")
        return repo.proxy.forward(request)

    repo.proxy.intercept("GET", "/issues", with_small_pages, times=9)
    async with connect(repo) as forge:
        assert [comment.id for comment in await forge.comments_since(0)] == ids
        assert forge.quota().requests == 3
