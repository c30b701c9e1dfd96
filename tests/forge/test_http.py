"""The HTTP layer, seen through the GitHub client."""

import logging
import traceback
from contextlib import closing

import anyio
import httpx
import pytest

from swarmd.errors import ConfigError, Outage
from swarmd.forge import http
from swarmd.forge.protocol import UnknownOutcome
from tests.support.proxy import Response, Server

NONSENSE = [b'[{"number": 1', b"<html>Sign in</html>", b"", b"{}", b"null", b"[1]", b'[{"number": 1}]']


async def pause_after(attempt, clock):
    with pytest.raises(Outage) as outage:
        await attempt
    assert not isinstance(outage.value, UnknownOutcome)
    return outage.value.retry_at - clock.now()


async def test_a_spent_quota_stops_every_call_until_the_reset(forge, repo, github, clock):
    github.exhaust_quota(900)

    assert await pause_after(forge.open_pulls(), clock) == pytest.approx(900, abs=1)
    assert await pause_after(forge.create_comment(1, "hello"), clock) == pytest.approx(900, abs=1)

    quota = forge.quota()
    assert len(repo.proxy.requests) == quota.requests == 1
    assert quota.remaining == 0
    assert quota.paused_until > quota.resets_at
    assert "quota" in quota.reason
    clock.advance(901)
    assert await forge.open_pulls() == []
    quota = forge.quota()
    assert quota.remaining == 4999
    assert quota.paused_until is None
    assert quota.reason == ""


async def test_the_last_request_of_a_quota_is_served_and_the_next_not_sent(forge, repo, clock):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(clock.now()) + 300)}
    repo.proxy.reply("GET", "/pulls", 200, [], headers)

    assert await forge.open_pulls() == []
    assert await pause_after(forge.open_pulls(), clock) == pytest.approx(300, abs=1)
    assert len(repo.proxy.requests) == 1


async def test_a_secondary_limit_lasts_as_long_as_github_says(forge, repo, github, clock):
    number = repo.open_issue()
    github.throttle(30)

    assert await pause_after(forge.create_comment(number, "hello"), clock) == 30
    clock.advance(29)
    assert await pause_after(forge.item(number), clock) == 1
    assert len(repo.proxy.requests) == 1
    clock.advance(1)
    assert await forge.comments(number) == []


async def test_a_secondary_limit_without_a_time_backs_off_and_a_success_resets_that(forge, github, clock):
    github.throttle(400, retry_after=False)
    for seconds in (60, 120, 240):
        assert await pause_after(forge.open_pulls(), clock) == seconds
        clock.advance(seconds)
    await forge.open_pulls()

    github.throttle(10, retry_after=False)
    async with anyio.create_task_group() as together:
        for _ in range(5):
            together.start_soon(pause_after, forge.open_pulls(), clock)
    assert forge.quota().paused_until == clock.now() + 60


@pytest.mark.parametrize(
    ("status", "body", "headers", "seconds"),
    [
        (429, b"", {}, 60),
        (429, b"", {"retry-after": "soon"}, 60),
        (429, b"", {"retry-after": "999999999999"}, 3601),
        (403, b"", {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1"}, 60),
        (422, {"message": "Validation Failed", "errors": [{"message": "was submitted too quickly"}]}, {}, 60),
    ],
)
async def test_odd_ways_of_throttling_pause_too(forge, repo, clock, status, body, headers, seconds):
    repo.proxy.reply("POST", "/comments", status, body, headers)
    assert await pause_after(forge.create_comment(1, "hello"), clock) == pytest.approx(seconds)


async def test_an_idle_poll_spends_no_quota_and_still_sees_a_change(forge, repo, github, clock):
    number, sha = repo.open_issue(), repo.fetch()
    repo.comment(number, "old")

    async def poll():
        clock.advance(10)
        await forge.open_pulls(), await forge.checks(sha), await forge.active_runs("absent.yml")
        await forge.account()
        return [comment.body for comment in await forge.comments_since(since)]

    since = clock.now()
    assert await poll() == ["old"]
    spent = github.spent()
    assert [await poll() for _ in range(3)] == [["old"]] * 3
    assert github.spent() == spent

    repo.comment(number, "new")
    assert await poll() == ["old", "new"]


async def test_the_last_of_a_thousand_pull_requests_is_seen_and_so_is_one_more(forge, repo, github):
    repo.add_pulls(f"change {n}" for n in range(1, 1001))
    assert [pull.number for pull in await forge.open_pulls()] == list(range(1, 1001))

    spent = github.spent()
    repo.add_pulls(["one more"])  # every full page stays as it was
    pulls = await forge.open_pulls()
    assert len(pulls) == 1001
    assert pulls[-1].title == "one more"
    assert github.spent() == spent + 1


async def test_an_entry_that_slips_onto_an_earlier_page_is_not_missed(forge, repo):
    repo.add_pulls(f"change {n}" for n in range(102))
    repo.proxy.before("GET", "&page=2", lambda: repo.close(1))

    assert {pull.number for pull in await forge.open_pulls()} >= set(range(2, 103))


async def test_a_page_that_fails_fails_the_whole_list(forge, repo):
    repo.add_pulls(f"change {n}" for n in range(101))
    repo.proxy.reply("GET", "&page=2", 502, times=3)

    with pytest.raises(Outage, match="502"):
        await forge.open_pulls()


async def test_a_kept_reply_is_not_shown_to_a_token_that_may_not_see_it(forge, repo, github):
    repo.state.private = True
    repo.add_pulls(["a change"])
    assert len(await forge.open_pulls()) == 1

    repo.token_file().write_text(github.token("stranger"))
    with pytest.raises(Outage, match="404"):
        await forge.open_pulls()


def test_the_cache_drops_what_was_used_longest_ago():
    cache, reply = http.reply_cache(), http.Reply(200, httpx.Headers(), bytes(http.CACHE_BYTES // 3), None)
    for name in "abac":
        cache[name] = reply
    assert sorted(cache) == ["a", "c"]


async def test_neither_a_link_nor_a_redirect_leads_to_another_origin(forge, repo):
    visits = []
    with closing(Server(lambda request: visits.append(request) or Response(200, {}, b"[]"))) as other:
        repo.proxy.reply("GET", "/pulls", 200, [], {"Link": f'<{other.url}/pulls?page=2>; rel="next"'})
        await forge.pulls_from(repo.name, "topic", "main")
        assert repo.proxy.requests[1].path.endswith("&page=2")

        for method, attempt in [("GET", forge.open_pulls), ("POST", lambda: forge.create_comment(1, "hi"))]:
            repo.open_issue()
            repo.proxy.reply(method, "", 307, headers={"Location": other.url})
            with pytest.raises(Outage, match=r"forge\.api_url"):
                await attempt()
    assert visits == []


@pytest.mark.parametrize("fault", ["before", "after", "midway", 500, 503])
async def test_a_read_is_tried_three_times(forge, repo, fault):
    def fail(times):
        script = repo.proxy.cut if isinstance(fault, str) else repo.proxy.reply
        script("GET", "/repos/", fault, times=times)

    fail(2)
    assert (await forge.repository()).name == repo.name
    fail(3)
    with pytest.raises(Outage):
        await forge.open_pulls()
    assert len(repo.proxy.requests) == 6


async def test_a_reply_that_is_not_the_expected_json_is_an_outage(forge, repo):
    for body in [*NONSENSE, b"[" * 100_000]:
        repo.proxy.reply("GET", "/pulls", 200, body, {"ETag": '"nonsense"'}, times=3)
        with pytest.raises(Outage, match="JSON"):
            await forge.open_pulls()
    assert not any("if-none-match" in request.headers for request in repo.proxy.requests)


async def test_a_write_without_a_clear_answer_is_sent_once(forge, repo):
    answers = [(502, b""), *((201, body) for body in NONSENSE)]
    for status, body in answers:
        repo.proxy.reply("POST", "/comments", status, body)
        with pytest.raises(UnknownOutcome):
            await forge.create_comment(1, "hello")
    assert len(repo.proxy.requests) == len(answers)


async def test_a_write_to_a_forge_that_is_down_is_known_not_to_have_happened(forge, repo):
    number = repo.open_issue()
    with repo.proxy.down(), pytest.raises(Outage, match="cannot reach") as outage:
        await forge.create_comment(number, "hello")

    assert not isinstance(outage.value, UnknownOutcome)
    assert (await forge.create_comment(number, "hello")).item == number


async def test_a_reply_past_the_size_limit_is_refused(forge, repo):
    repo.proxy.reply("POST", "/comments", 201, bytes(http.REPLY_BYTES + 1))
    with pytest.raises(UnknownOutcome, match="over 32 MB"):
        await forge.create_comment(1, "hello")


async def test_the_token_is_in_no_error_address_or_log(forge, repo, github, caplog):
    caplog.set_level(logging.DEBUG)
    token = github.token("bot")
    repo.proxy.reply("GET", "", 401, {"message": f"{'x' * 280} {token}\nis unknown"})
    with pytest.raises(Outage) as echoed:
        await forge.open_pulls()
    repo.token_file().write_text(f"{token}\n# a note")
    with pytest.raises(ConfigError, match=r"bot\.token is not one word") as malformed:
        await forge.open_pulls()

    shown = traceback.format_exception(echoed.value) + traceback.format_exception(malformed.value)
    assert token[:16] not in "".join([*shown, caplog.text, *(request.path for request in repo.proxy.requests)])


async def test_a_missing_right_is_named_where_github_names_it(forge, repo):
    repo.proxy.reply("GET", "", 403, {"message": "No"}, {"X-Accepted-GitHub-Permissions": "checks=read"})
    with pytest.raises(Outage, match="checks=read"):
        await forge.checks("abc")
    assert forge.quota().paused_until is None
