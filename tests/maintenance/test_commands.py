import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.forge.protocol import Comment
from swarmd.forge.webhook import BadPayload, read_delivery
from swarmd.maintenance.commands import CommentCommand, Verb, parse_command
from swarmd.maintenance.item import AUTOFIX, AUTOMERGE, ItemRecord, LiveItem
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.routing import FIXING, CommentTrigger, JobFileTrigger, Route, route
from tests.support.maintain import SECRET, delivery

PIECES = [
    "/swarmd automerge",
    "/swarmd stop",
    "\n",
    "\r\n",
    "> ",
    "```",
    "<!--",
    "-->",
    "@alice",
    "#7",
    "http://x",
    " ",
]
prose = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join)


@pytest.mark.parametrize("verb", Verb)
def test_each_command_is_found_as_people_type_it(verb):
    body = f"\ufeffThanks!\r\n\r\n  @Robot  {verb.upper().replace(' ', '-')}.  \r\n"
    assert parse_command(body, "@robot") == CommentCommand(verb)
    assert parse_command(body, "/swarmd") is None


@pytest.mark.parametrize(
    "body",
    [
        "> {}",
        "`{}`",
        "    {}",
        "~~~\n```\n{}\n~~~",
        "````\n```\n{}",
        "- ```\n  {}\n  ```",
        "<!--\n{}\n-->",
        "<pre>\n{}\n</pre>",
        "try {}",
        "- {}",
        "> A quote goes on lazily:\n{}",
        "1. > In a list:\n   {}",
        "`a span of code\n{}\nover three lines`",
        '[a link](x "with a title\n{}\nover three lines")',
        "[label]: x '\n{}\n'",
        "<blockquote>\n\n{}\n\n</blockquote>",
        "See <code>\n{}\n</code>",
        '<img alt="\n{}\n">',
        "![\n{}\n](x.png)",
    ],
)
def test_a_mention_of_a_command_is_not_one(body):
    assert parse_command(body.format("/swarmd automerge"), "/swarmd") is None


@pytest.mark.parametrize(
    "body", ["Thanks.\n{}", "> Why?\n\n{}", "- one\n  {}", "<details>\n{}\n</details>", "<![x\n>\n\n]]>\n\n{}"]
)
def test_a_command_counts_wherever_it_shows_as_the_authors_prose(body):
    assert parse_command(body.format("/swarmd automerge"), "/swarmd").verb is Verb.AUTOMERGE


def test_code_after_a_command_is_a_condition_too():
    assert parse_command("/swarmd automerge `if green`", "/swarmd").verb is Verb.HELP


def test_later_lines_instruct_a_condition_is_not_dropped_and_stop_wins():
    assert parse_command("```\nx\n```\n/swarmd review\nMind the cache.", "/swarmd") == CommentCommand(
        Verb.REVIEW, "Mind the cache."
    )
    assert parse_command("/swarmd automerge once Bob agrees", "/swarmd").verb is Verb.HELP
    assert parse_command("/swarmd automerge\n/swarmd stop, I was wrong", "/swarmd").verb is Verb.STOP


@given(prose)
def test_nothing_quoted_or_fenced_is_a_command(body):
    assert parse_command("\n".join(f"> {line}" for line in body.splitlines()), "/swarmd") is None
    assert parse_command(f"{'~' * 60}\n{body}\n{'~' * 60}", "/swarmd") is None


@pytest.mark.parametrize(
    ("body", "verb", "instructions"),
    [
        ("/swarmd review the `list[int]` part", Verb.REVIEW, "the `list[int]` part"),
        ("/swarmd Re-review: only the tests\r\nand docs", Verb.REVIEW, "only the tests\nand docs"),
        ("/swarmd fix ci, but keep the API", Verb.FIX_CI, "but keep the API"),
        ("/swarmd address  review and add a test", Verb.ADDRESS_REVIEW, "and add a test"),
        ("/swarmd review again", Verb.REVIEW, ""),
        ("/swarmd reviewer is wrong", Verb.HELP, ""),
        ("/swarmd automerge once Bob agrees", Verb.HELP, ""),
        ("/swarmd autofix `later`", Verb.HELP, ""),
    ],
)
def test_words_after_a_review_or_a_repair_are_instructions_and_an_opt_in_stands_alone(body, verb, instructions):
    assert parse_command(body, "/swarmd") == CommentCommand(verb, instructions)


KEYS = [
    "action",
    "comment",
    "issue",
    "pull_request",
    "number",
    "head",
    "sha",
    "after",
    "check_run",
    "head_sha",
    "sender",
]
values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)


@given(st.sampled_from(["issue_comment", "issues", "pull_request", "push", "check_run"]), values, values)
def test_a_signed_delivery_of_any_shape_is_an_event_or_a_bad_payload(name, first, second):
    payload = {"action": "opened", "repository": {"full_name": "a/b"}, "issue": {"number": first}, "after": "a"}
    sent = delivery(name, payload | (second if isinstance(second, dict) else {}))
    with contextlib.suppress(BadPayload):
        event = read_delivery(sent["headers"], sent["content"], SECRET)
        assert event.repo == "a/b"
        assert event.item is None or 0 < event.item < 2**31


@pytest.mark.parametrize("separator", "\v\f\x1c\x85\u2028\u2029")
def test_a_quote_goes_on_past_a_separator_that_ends_no_line_in_markdown(separator):
    assert parse_command(f"> Please look.{separator}/swarmd automerge\n\nWill do.", "/swarmd") is None


def test_a_schedule_renews_neither_the_terms_nor_the_budget_of_a_running_loop():
    job = Job("acme/widgets", "nightly", Intent.AUTOMERGE, FIXING, (7,))
    record = ItemRecord(loop=AUTOMERGE, repaired=("abc",))
    assert route(JobFileTrigger(job, is_scheduled=True), record, job.repo, "/swarmd") == Route(record)


@pytest.mark.parametrize("before", ["> Why not <!-- this?", "```html\n<pre>\n```", "<!--\n```\n-->"])
def test_a_tag_in_a_quote_or_in_code_does_not_swallow_a_later_stop(before):
    assert parse_command(f"{before}\n\n/swarmd stop <!-- now -->", "/swarmd") == CommentCommand(Verb.STOP)


def test_an_automerge_that_is_heard_late_does_not_undo_a_newer_autofix():
    record = ItemRecord()
    for verb, moment in ((Verb.AUTOFIX, 2), (Verb.AUTOMERGE, 1)):
        comment = Comment(moment, 7, "alice", "", moment, moment)
        said = CommentTrigger(CommentCommand(verb), LiveItem(7, head="abc"), comment, "abc")
        record = route(said, record, "acme/widgets", "/swarmd").record
    assert record.loop == AUTOFIX
