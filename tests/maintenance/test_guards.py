import pytest

from swarmd.config import MaintainSettings
from swarmd.maintenance.guards import ActionTarget, against_action
from swarmd.maintenance.item import ItemRecord, LiveItem
from swarmd.maintenance.results import Action
from tests.maintenance.test_job_file import parsed

STANDING = {
    "an issue": LiveItem(42),
    "an open fix": LiveItem(42, head="abc"),
    "a merged fix": LiveItem(42, head="abc", open=False, merged=True),
    "a closed fix": LiveItem(42, head="abc", open=False),
}


@pytest.mark.parametrize(
    ("switch", "allowed"),
    [
        ("", ["an issue", "an open fix", "a merged fix"]),
        ("allow_unmerged_fix_close: false", ["an issue", "a merged fix"]),
        ("allow_post_merge_close: false", ["an issue", "an open fix"]),
        ("require_fix_before_close: true", ["a merged fix"]),
        ("allow_instant_close: false", ["a merged fix"]),
    ],
)
def test_a_jobs_switches_say_what_an_item_may_be_closed_in_favour_of(switch, allowed):
    job, rules = parsed(switch), MaintainSettings(provider="agent", close=True)
    close = Action(action="close", target=41, reason="The same.", duplicate_of=42)
    objections = {
        name: against_action(close, ActionTarget(LiveItem(41), ItemRecord(), canonical=item), job, rules)
        for name, item in STANDING.items()
    }
    assert [name for name, objection in objections.items() if objection is None] == allowed
