import pytest
from structlog.testing import capture_logs

from swarmd.errors import Outage
from swarmd.runtime.tasks import task_group


async def fail_together(*errors):
    async def fail(error):
        raise error

    async with task_group() as group:
        for error in errors:
            group.start_soon(fail, error)


async def test_the_first_error_is_raised_as_itself_and_each_other_is_logged():
    with capture_logs() as logged, pytest.raises(Outage, match="the forge"):
        await fail_together(Outage("the forge"), KeyError("a bug"), Outage("the store"), Outage("the forge"))
    assert [(each["event"], each["log_level"]) for each in logged] == [
        ("task.crashed", "error"),
        ("task.failed", "warning"),
    ]
    assert "a bug" in logged[0]["message"]
