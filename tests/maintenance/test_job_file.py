import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.errors import ConfigError
from swarmd.maintenance.job import Intent
from swarmd.maintenance.job_file import parse_job
from swarmd.maintenance.lanes import caps, lane_of

FRONT = "repo: acme/widgets\ncluster_id: c-41\nmode: execute\n"
FRONT += 'allowed_actions: [comment, fix, close]\ncandidates: ["#41", 42]\n'
SHA = "commit_sha: " + "1" * 40


def parsed(more="", front=FRONT):
    return parse_job(f"---\n{front}{more}\n---\nKeep the header.\n".encode(), "job.md")


@pytest.mark.parametrize(
    ("more", "intent", "lane"),
    [
        ("unknown: [key]", "repair_cluster", "repair"),
        ("source: pr_automerge", "automerge_pr", "automerge_repair"),
        ("source: issue_implementation", "implement_issue", "issue_implementation"),
        (f"source: clawsweeper_commit\n{SHA}", "commit_finding", "repair"),
        ("source: pr_automerge\ntriage_policy: low_signal_prs", "low_signal_pr_cleanup", "repair"),
        ("source: pr_automerge\ntriage_policy: low_signal_prs\njob_intent: repair_cluster", "repair_cluster", "repair"),
    ],
)
def test_the_intent_routes_and_older_fields_decide_only_in_its_absence(more, intent, lane):
    assert parsed(more).intent == Intent(intent)
    assert lane_of(parsed(more).intent) == lane


@pytest.mark.parametrize(
    "candidates",
    [
        "[#41, #42]",
        "\n  - #41  # the first\n\n  - '42'",
        "\n-\t41\n- https://forge.invalid/acme/widgets/pull/42",
        "[\n #41,\n #42]",
    ],
)
def test_references_are_read_however_they_are_typed(candidates):
    assert parsed(front=FRONT.replace('["#41", 42]', candidates)).candidates == (41, 42)


def test_a_file_as_people_save_it_is_the_same_job():
    saved = "\ufeff\r\n--- \r\n" + FRONT.replace(": ", " :\t").replace("\n", "  \r\n\r\n") + "---\r\nKeep the header."
    assert parse_job(saved.encode(), "job.md") == parsed()


def test_switches_blocks_and_the_mode_bind_the_actions():
    assert parsed("allow_fix_pr: no").actions == {"comment", "close"}
    assert parsed("allow_fix_pr: Yes\nblocked_actions: [close]\nrequire_human_for: [comment]").actions == {"fix"}
    assert parsed("job_intent: low_signal_pr_cleanup").actions == {"comment"}
    assert not parsed(front=FRONT.replace("execute", "plan")).may("comment")


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("job_intent: review", "unsupported job_intent: review"),
        ("job_intent: commit_finding", "commit_sha is required"),
        ("mode: plan", "line 7: mode appears twice"),
        ("a: &x [1]\nb: *x", "no aliases"),
        ("a: " + "[" * 5000, "flat lists"),
        ("a:\n  b: c", "flat lists"),
        ("a: 'open", "line "),
        ("a: " + "x" * 20_000, "limit of 16 KB"),
        ("a: " + "x" * 200_000, "limit of 128 KB"),
        ("canonical: 7\nallow_merge: perhaps", "allow_merge must be true or false; canonical must be a list"),
        ("canonical: [https://forge.invalid/other/repo/issues/1]", "another repository"),
        ("blocked_actions: [force_push, merg]", "unsupported blocked_actions: merg .is it merge..$"),
        ("security_sensitive: true", "for people"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(more, problem):
    with pytest.raises(ConfigError, match=f"^job.md: .*{problem}"):
        parsed(more)


PIECES = [
    "job_intent",
    "canonical",
    "allow_merge",
    ": ",
    "\n",
    "- ",
    "[",
    "]",
    "{",
    "#1",
    ",",
    "*a",
    "&a ",
    "!!x ",
    '"',
    "? ",
    "--- ",
    "...",
    "\0",
    "\\U99999999",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12))
def test_any_frontmatter_is_refused_or_grants_no_more_than_it_lists(pieces):
    with contextlib.suppress(ConfigError):
        assert parsed("".join(pieces)).actions <= {"comment", "close"}


def test_lane_caps_come_from_the_budget_or_from_the_override():
    assert caps(10, None) == {"review": 7, "automerge_repair": 4, "issue_implementation": 4, "repair": 4}
    assert set(caps(1, None).values()) == {1}
    assert set(caps(10, 9).values()) == {9}
