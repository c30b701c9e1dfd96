"""Pull requests merge one at a time, each tested on the main that it lands on."""

import pytest

from swarmd.maintenance import merge_line
from swarmd.maintenance.handlers import merging
from swarmd.maintenance.job import Intent
from swarmd.maintenance.states import JobState
from tests.support.maintain import answer
from tests.support.swarm import until

NEW = {"new.py": "x = 1\n"}
NEWS = {"news.py": "y = 1\n"}


def run_ci(project, daemon, passes=lambda files: True):
    """Reports on each head that the daemon has listed, as CI would."""
    reported = vars(project).setdefault("reported", set())
    for pull in daemon.view.pulls:
        if pull.head_sha not in reported:
            reported.add(pull.head_sha)
            state = "success" if passes(project.files(".", pull.head_ref)) else "failure"
            project.repo.set_status(pull.head_sha, "ci", state)


async def until_merged(project, daemon, count):
    async def have_merged():
        run_ci(project, daemon)
        return sum(job["reason"].startswith("merged") for job in await daemon.jobs()) == count

    await until(daemon, have_merged)


def updates(project):
    return [write for write in project.writes() if write.path.endswith("git-receive-pack")]


@pytest.mark.long
async def test_seven_merge_with_seven_reviews_and_six_updates_where_they_must_be_up_to_date(projects, gitea):
    project = projects(gitea)
    project.repo.protect("master", ["ci"], strict=True)
    numbers = [project.pull(command="automerge") for _ in range(7)]
    async with project.running() as daemon:
        await until_merged(project, daemon, 7)
    assert all(map(project.is_merged, numbers))
    assert project.runs() == ["review"] * 7
    assert len(updates(project)) == 6


async def test_two_that_are_green_apart_and_broken_together_do_not_both_merge(projects, host):
    project = projects(host)
    project.agent(repair=answer(outcome="needs_human", summary="They clash."))
    numbers = [project.pull({name: "x = 1\n"}, "automerge") for name in ("one.py", "two.py")]

    def has_called():
        run_ci(project, daemon, passes=lambda files: not {"one.py", "two.py"} <= set(files))
        return any(map(project.called, numbers))

    async with project.running() as daemon:
        await until(daemon, has_called)
    assert sorted(map(project.is_merged, numbers)) == [False, True]


@pytest.mark.long
async def test_a_fleet_merges_one_at_a_time(projects, github, postgres):
    first, url = projects(github), postgres.database()
    second = projects(github, first.repo)
    numbers = [first.pull(command="automerge") for _ in range(4)]
    for name, project in (("one", first), ("two", second)):
        project.configure(store={"url": url}, identity={"agent": name}, repo={"poll_seconds": 0.1})
    async with first.running() as daemon, second.running():
        await until_merged(first, daemon, 4)
    for number in numbers:
        landed = first.repo.pull(number)["merge_commit_sha"]
        first.repo.fetch(), first.repo.fetch(f"refs/pull/{number}/head")
        assert first.repo.git("diff", first.head(number), landed) == ""
    assert len(updates(first)) == 3


async def test_one_that_waits_for_an_approval_or_for_too_long_holds_nobody_up(project):
    project.configure(maintain={"turn_seconds": 0.5}, repo={"poll_seconds": 0.1})
    objected_to, slow = (project.pull(command="automerge", green=True) for _ in range(2))
    project.repo.review(objected_to, approve=False)
    heads = project.head(objected_to), project.head(slow)
    project.push(NEWS)
    async with project.running() as daemon:
        await until(daemon, lambda: project.head(slow) != heads[1])
        last = project.pull(command="automerge", green=True)
        await until(daemon, lambda: project.is_merged(last))
    assert project.head(objected_to) == heads[0]
    assert project.is_open(slow)


async def test_a_stop_gives_the_turn_to_the_next(project):
    number = project.pull(command="automerge", green=True)
    project.push(NEWS)
    async with project.running() as daemon:
        await daemon.job_at_rest()
        assert await daemon.store.run(merge_line.place_of, number) == 0
        project.say(number, "stop")
        await daemon.reaches(JobState.CANCELLED)
        assert await daemon.store.run(merge_line.place_of, number) is None


async def test_after_an_update_a_check_that_is_slow_to_start_is_awaited(project):
    number = project.pull(command="automerge", green=True)
    project.repo.set_status(project.head(number), "slow", "success")
    project.push(NEWS)
    await project.settle()
    project.pass_checks(number)
    async with project.running() as daemon:
        assert "have not finished: slow" in (await daemon.job_at_rest())["reason"]


async def test_the_author_is_asked_to_update_a_branch_that_cannot_be_written_and_it_keeps_review_and_opt_in(
    projects, host
):
    project = projects(host)
    project.configure(forge={"allow": [project.repo.name]})
    number = project.pull(NEW, "automerge", user="stranger", green=True)
    project.push(NEWS)
    async with project.running() as daemon:
        await daemon.job_at_rest()
        await daemon.job_at_rest()
        [call] = project.called(number)
        assert "@stranger @alice" in call
        assert "Please merge `master` into it" in call
        assert not project.is_merged(number)
        project.repo.set_status(project.repo.update_branch(number, user="stranger"), "ci", "success")
        await daemon.reaches(JobState.DONE, Intent.AUTOMERGE)
    assert project.is_merged(number)
    assert project.runs() == ["review"]


async def test_our_status_can_be_required_and_follows_an_update(projects, host):
    project = projects(host)
    project.repo.protect("master", ["ci", "swarmd/review"])
    for _ in range(2):
        project.pull(command="automerge")
    async with project.running() as daemon:
        await until_merged(project, daemon, 2)
    assert project.runs() == ["review"] * 2


async def test_the_merge_takes_an_allowed_method_and_keeps_the_description_and_co_authors(projects, host):
    project = projects(host)
    if host.kind == "github":
        project.repo.state.methods = {"merge", "rebase"}
    else:
        project.repo.call("PATCH", "", {"has_pull_requests": True, "allow_squash_merge": False})
    project.repo.push("topic", NEW, message="Add it\n\nCo-authored-by: Carol <carol@example.invalid>")
    number = project.repo.open_pull("topic", body="Why it is needed.\r\n\r\nAnd how.")
    project.pass_checks(number)
    project.say(number, "automerge")
    async with project.running() as daemon:
        await daemon.reaches(JobState.DONE, Intent.AUTOMERGE)
    parents, message = project.repo.git("log", "-1", "--format=%P%x00%B", project.repo.fetch()).split("\0")
    assert len(parents.split()) == 2
    assert "Why it is needed.\n\nAnd how.\n\nCo-authored-by: Carol <carol@example.invalid>" in message
    assert "topic" in project.repo.branches()


async def test_a_branch_of_our_own_is_deleted_once_it_is_merged(project):
    project.repo.set_status(project.repo.push("swarmd/issue-9/abc", NEW, user="bot"), "ci", "success")
    project.say(project.repo.open_pull("swarmd/issue-9/abc", user="bot"), "automerge")
    await project.settle()
    assert project.repo.read("new.py") == NEW["new.py"]
    assert list(project.repo.branches()) == ["master"]


@pytest.mark.parametrize("base", ["parent", "master"])
async def test_a_stacked_pull_request_waits_for_its_parent(project, base):
    project.repo.push("parent", NEWS)
    project.repo.push("child", NEW, start="parent")
    parent, child = project.repo.open_pull("parent"), project.repo.open_pull("child", base=base)
    project.push_to(parent, {"later.py": "z = 1\n"})
    project.pass_checks(child)
    project.say(child, "automerge")
    async with project.running() as daemon:
        assert f"stacked on pull request {parent}" in (await daemon.job_at_rest())["reason"]
        project.repo.merge(parent)
        if base == "parent":
            await daemon.job_at_rest()
            assert "Change its base to `master`" in project.called(child)[0]
            project.repo.call("PATCH", f"/pulls/{child}", {"base": "master"})
        await until_merged(project, daemon, 1)


@pytest.mark.parametrize("end", ["merged", "dropped", "stopped", "held"])
async def test_githubs_own_queue_is_used_where_it_is_required(project, end):
    project.repo.grant("bot", "admin")
    project.repo.protect("master", queue=True)
    number = project.pull(command="automerge", green=True)
    pull = project.repo.state.items[number]
    async with project.running() as daemon:
        await daemon.job_at_rest()
        assert pull.is_in_queue
        if end in ("merged", "dropped"):
            project.repo.run_merge_queue(passes=end == "merged")
            await daemon.reaches(JobState.DONE if end == "merged" else JobState.FAILED, Intent.AUTOMERGE)
        else:
            project.say(number, "stop") if end == "stopped" else project.repo.label(number, "security")
            await until(daemon, lambda: not pull.is_in_queue)
        await daemon.lifecycle.settled()
    assert not pull.is_in_queue
    assert project.is_merged(number) is (end == "merged")
    assert updates(project) == []


async def test_an_enqueue_that_is_refused_calls_a_maintainer_and_is_tried_ever_less_often(project):
    project.configure(repo={"poll_seconds": 0.05})
    project.repo.protect("master", queue=True, rules=[{"type": "required_signatures"}])
    number = project.pull(command="automerge", green=True)
    async with project.running() as daemon:
        [call] = await until(daemon, lambda: project.called(number))
    assert "refuses to merge" in call
    assert not any(b"dequeue" in each.body for each in project.repo.proxy.requests)


async def test_a_main_that_outruns_the_checks_is_reported(project, monkeypatch):
    monkeypatch.setattr(merging, "FREE_UPDATES", 1)
    project.configure(repo={"poll_seconds": 3600})
    number = project.pull(command="automerge")
    async with project.running() as daemon:
        for news in "12":
            project.push({"news.py": news})
            project.pass_checks(number)
            await daemon.job_at_rest()
    assert "keeps moving on" in project.called(number)[0]
    assert len(updates(project)) == 1
