import json
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.providers.base import Ending
from swarmd.providers.claude import ClaudeDecoder
from swarmd.providers.codex import CodexDecoder
from swarmd.providers.service.failures import refusal
from swarmd.runtime.process import LineSplitter

RECORDINGS = Path(__file__).parents[1] / "data/agent-output"
CLASSES = {
    Ending.DONE: "claude-success claude-denied claude-schema claude-schema-missing "
    "codex-success codex-patch codex-schema codex-schema-invalid",
    Ending.FAILED: "claude-schema-invalid claude-sigterm codex-sigterm",
    Ending.EXHAUSTED: "claude-max-budget claude-max-turns",
    Ending.USAGE_LIMIT: "claude-429 claude-usage-limit claude-usage-limit-apikey codex-429 codex-usage-limit",
    Ending.AUTH: "claude-401 claude-credit codex-401 codex-quota",
    Ending.TRANSPORT: "claude-500 claude-529 claude-refused codex-500 codex-529 codex-refused codex-refused-bounded",
}
EXPECTED = {name: ending for ending, names in CLASSES.items() for name in names.split()}


def at(moment):
    return datetime.fromisoformat(f"{moment}Z").timestamp()


NOW = at("2027-01-02T13:10")


def recording(name):
    return (RECORDINGS / f"{name}.jsonl").read_bytes()


def decode(name, data=None, size=65536, now=NOW):
    data = recording(name) if data is None else data
    decoder, splitter = ClaudeDecoder() if name.startswith("claude") else CodexDecoder(), LineSplitter()
    for start in range(0, len(data) + size, size):
        for line in splitter.feed(data[start : start + size]):
            decoder.feed(line, now)
    return decoder.outcome


@pytest.mark.parametrize("name", sorted(file.stem for file in RECORDINGS.iterdir()))
def test_every_recording_gets_its_class_however_it_is_split(name):
    whole = decode(name)
    assert whole.ending is EXPECTED[name]
    assert bool(whole.detail) == (whole.ending is not Ending.DONE)
    assert all(decode(name, size=size) == whole for size in (1, 7, 100))
    assert decode(name, recording(name).replace(b"\n", b"\r\n\nwarning \xff\n[1]\n{\n")) == whole
    assert decode(name, recording(name).rstrip()) == whole


@pytest.mark.parametrize("name", ["claude-schema", "codex-schema"])
def test_structured_output_is_json_text(name):
    assert json.loads(decode(name).text) == {"verdict": "approve"}


def test_a_reset_time_is_read_from_each_program():
    assert decode("claude-usage-limit").resets_at == 1798902624
    assert decode("claude-usage-limit-apikey").resets_at is None
    assert decode("codex-usage-limit").resets_at == at("2027-01-02T15:11")
    assert decode("codex-usage-limit", now=at("2027-01-02T23:00")).resets_at == at("2027-01-03T15:11")
    dated = recording("codex-usage-limit").replace(b"at 3:10 PM", b"at Feb 3rd, 2027 12:05 AM")
    assert decode("codex", dated).resets_at == at("2027-02-03T00:06")


@pytest.mark.parametrize("name", ["claude-success", "codex-success"])
@pytest.mark.parametrize(("lines", "ending"), [(None, Ending.DONE), (-1, Ending.FAILED)])
def test_talk_of_limits_is_not_a_limit(name, lines, ending):
    talk = recording(name).replace(b"Done.", b"You've hit your usage limit. unexpected status 429")
    assert decode(name, b"\n".join(talk.splitlines()[:lines])).ending is ending


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_stream_that_stops_among_retries_is_an_outage_unless_work_resumed(kind):
    retrying = b"".join(recording(f"{kind}-500").splitlines(keepends=True)[:-2])
    assert decode(kind, retrying).ending is Ending.TRANSPORT
    assert decode(kind, retrying + recording(f"{kind}-sigterm")).ending is Ending.FAILED


def test_nothing_after_the_result_changes_it():
    assert decode("codex", recording("codex-success") + recording("codex-401")) == decode("codex-success")


JUNK = st.sampled_from([None, True, -1, 10**400, float("nan"), "", "\ud800", [], [{}], {}, {"a": []}])


@given(st.sampled_from(sorted(EXPECTED)), st.data())
def test_any_field_may_hold_junk(name, data):
    events = [json.loads(line) for line in recording(name).splitlines()]
    holder = data.draw(st.sampled_from(events[-3:]))
    while isinstance(holder[key := data.draw(st.sampled_from(sorted(holder)))], dict) and holder[key]:
        holder = holder[key]
    holder[key] = data.draw(JUNK)
    outcome = decode(name, "\n".join(map(json.dumps, events)).encode())
    assert (outcome.text + outcome.detail).encode().decode() == outcome.text + outcome.detail


@pytest.mark.parametrize(
    ("status", "error", "ending"),
    [
        (401, {"message": "Incorrect API key"}, Ending.AUTH),
        (402, {"message": "Insufficient credits", "code": 402}, Ending.AUTH),
        (400, {"message": "Your credit balance is too low"}, Ending.AUTH),
        (429, {"message": "You exceeded your quota", "code": "insufficient_quota"}, Ending.AUTH),
        (429, {"message": "Slow down"}, Ending.USAGE_LIMIT),
        (200, {"message": "Slow down", "code": 429}, Ending.USAGE_LIMIT),
        (400, {"message": "You have reached your specified API usage limits"}, Ending.USAGE_LIMIT),
        (400, {"message": "This model's maximum context length is 4096"}, Ending.EXHAUSTED),
        (400, {"message": "No", "code": "invalid_prompt"}, Ending.FAILED),
        (403, {"message": "The model requires moderation and your input was flagged"}, Ending.FAILED),
        (400, {"message": "This content was flagged for possible cybersecurity risk"}, Ending.FAILED),
        (403, {"message": "Your access was terminated due to violation of our usage policies"}, Ending.AUTH),
        (400, {"message": "No", "code": "bio_policy"}, Ending.FAILED),
        (400, {"message": "Content Exists Risk"}, Ending.FAILED),
        (400, {"message": "the request exceeds the available context size"}, Ending.EXHAUSTED),
        (400, {"message": "Unsupported parameter: reasoning_effort"}, Ending.TRANSPORT),
        (404, "model not found", Ending.TRANSPORT),
        (200, {"type": "overloaded_error"}, Ending.TRANSPORT),
    ],
)
def test_a_refusal_blames_the_work_only_when_the_work_is_at_fault(status, error, ending):
    assert refusal(status, {}, json.dumps({"error": error}).encode(), NOW).ending is ending


def test_retry_after_gives_a_reset_time():
    assert refusal(429, {"retry-after": "90"}, b"<html>", NOW).resets_at == NOW + 90
