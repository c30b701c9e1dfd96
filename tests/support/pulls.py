"""A swarm on a forge, whose pull requests a test passes and follows."""

import pytest

from tests.support.swarm import PROJECT, PROVES, goal_files, until, until_published

DOUBLE = goal_files("double")


@pytest.fixture
def on(swarms):
    """A swarm on this forge, whose main needs the check `gate`."""

    def make(host, *trees, protect=True):
        repo = host.create_repo(PROJECT | {path: text for tree in trees for path, text in tree.items()})
        if protect:
            repo.protect("main", ["gate"])
        swarm = swarms(repo)
        swarm.proves_with(PROVES)
        swarm.passing = {}  # by branch: the head that has passed
        return swarm

    return make


async def opened(daemon, swarm, title):
    await until(daemon, lambda: any(pull.title.startswith(title) for pull in kept_green(daemon, swarm)))
    return next(pull for pull in swarm.repo.pulls() if pull["title"].startswith(title))


def pass_checks(swarm, pull):
    swarm.repo.set_status(pull["head"]["sha"], "gate", "success")
    swarm.passing[pull["head"]["ref"]] = pull["head"]["sha"]


def kept_green(daemon, swarm):
    """The open pull requests. One that has passed passes again when it is pushed again, as under real CI."""
    for pull in daemon.view.pulls:
        if swarm.passing.get(pull.head_ref, pull.head_sha) != pull.head_sha:
            pass_checks(swarm, {"head": {"ref": pull.head_ref, "sha": pull.head_sha}})
    return daemon.view.pulls


def merge_as_maintainer(swarm, branch, files):
    number = swarm.repo.open_pull(branch, sha := swarm.repo.push(branch, files))
    swarm.repo.set_status(sha, "gate", "success")
    swarm.repo.merge(number)


async def proved(daemon, swarm, count=1):
    def is_proved():
        kept_green(daemon, swarm)
        return daemon.view.snapshot.counts["proved"] == count

    await until(daemon, is_proved)
    await until_published(daemon)
