import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.agents",
    "tests.support.models",
    "tests.support.forges",
    "tests.support.gitea",
    "tests.support.github",
    "tests.support.lean",
]

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
