import os

import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.agents",
    "tests.support.models",
    "tests.support.forges",
    "tests.support.gitea",
    "tests.support.github",
    "tests.support.lean",
    "tests.support.postgres",
    "tests.support.swarm",
    "tests.support.maintain",
    "tests.support.pulls",
    "tests.support.origin",
]

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_FIXTURES = {"swarms", "projects", "lean", "host", "github", "gitea", "postgres", "model"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if _runs_a_daemon_on_gitea_as_well(item):
            item.add_marker(pytest.mark.long)


def _runs_a_daemon_on_gitea_as_well(item):
    """Whether it is the Gitea half of a daemon's test on both forges. Gitea takes seconds for each push."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return params.get("host") == "gitea" and not {"swarms", "projects"}.isdisjoint(item.fixturenames)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def no_settings_from_this_machine(monkeypatch):
    for name in os.environ:
        if name.startswith(("SWARMD_", "UNSORRY_", "CLAWSWEEPER_", "ANTHROPIC_", "OPENAI_", "NOTIFY_SOCKET")):
            monkeypatch.delenv(name)
