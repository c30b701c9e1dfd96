import pytest


@pytest.fixture
def sourcer(swarm):
    """Only the sourcing arm, with a provider that offers nothing."""
    swarm.configure(prove={"enabled": False})
    swarm.sources_with("true")
    return swarm
