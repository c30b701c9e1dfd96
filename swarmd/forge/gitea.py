"""Gitea. Its API resembles GitHub's, and often ignores without a word what it does not understand."""

import itertools
import json
import re
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote, urlsplit

from swarmd.errors import Denied, Outage
from swarmd.forge import wire
from swarmd.forge.hosted import HostedForge, Query, segment
from swarmd.forge.http import Forbidden, NotFound, Transient
from swarmd.forge.paging import MOST_PAGES
from swarmd.forge.protocol import (
    Account,
    Behind,
    BranchRules,
    Check,
    CheckState,
    Comment,
    CommentPlace,
    HeadMoved,
    MergeMethod,
    NotYet,
    Pull,
    Readiness,
    Refused,
    Review,
    ReviewDecision,
    ReviewState,
    Standing,
    UnknownOutcome,
)
from swarmd.runtime.clock import stamp

IN_SIGHT_SECONDS = 60
SCHEDULING = ("pull_scheduled_merge", "pull_cancel_scheduled_merge")
ACTIONS_JOB = re.compile(r"/actions/runs/(\d{1,18})/jobs/\d+$")  # in a status's address, with the run's number


class TimelineEvent(NamedTuple):
    id: int  # comments are events too, so this puts both in order
    kind: str
    review: int
    pushed: str  # the new head, for a push


class Gitea(HostedForge):
    PAGE_PARAMETER = "limit"
    PAGE_SIZE = 50
    OLDEST_FIRST: ClassVar[Query] = {"sort": "oldest"}
    LINE_FIELD = "new_position"
    pins_auto_merge = False
    _in_sight_until = 0.0

    async def pulls_from(self, head_repo: str, head_ref: str, base: str) -> list[Pull]:
        # The list ignores `head` and `base`, and this route gives only the branch's first pull request.
        head = head_ref if head_repo.lower() == self.repo.lower() else f"{head_repo}:{head_ref}"
        try:
            first = await self._get(f"/pulls/{segment(base)}/{quote(head, safe='/:')}", self._parse_pull)
        except NotFound:
            await self._confirm_in_sight()
            return []
        if first.open:
            return [first]
        later = await self._list(
            "/pulls", self._parse_pull, {"state": "all"}, wanted=lambda pull: pull.number > first.number
        )
        return [*self._from_branch(later, head_repo, head_ref, base), first]

    async def is_auto_merge_armed(self, pull: Pull) -> bool:
        switches = [event.kind for event in await self._timeline(pull.number) if event.kind in SCHEDULING]
        return switches[-1:] == [SCHEDULING[0]]

    async def was_pushed_after(self, pull: Pull, comment: Comment) -> bool:
        # A push is noted a moment after it shows, so the last one noted may not be the last one made.
        pushes = [event for event in await self._timeline(pull.number) if event.pushed]
        return not (pushes and pushes[-1].pushed == pull.head_sha and pushes[-1].id < comment.id)

    async def checks(self, sha: str) -> list[Check]:
        def run_of(check: Check) -> str | None:
            place = ACTIONS_JOB.search(check.url)
            return place[1] if place else None

        checks = await super().checks(sha)
        unfinished = {run_of(check) for check in checks if check.state is CheckState.PENDING} - {None}
        return [check.while_its_run_goes_on() if run_of(check) in unfinished else check for check in checks]

    async def active_runs(self, workflow: str) -> int:
        try:
            await self._get(f"/actions/workflows/{segment(workflow)}", wire.nothing)
        except NotFound:
            await self._confirm_in_sight()
            return 0
        try:
            return await super().active_runs(workflow)
        except Forbidden:
            raise Outage(
                f"Gitea shows the runs of {workflow} only to the owners of {self.repo}: "
                "make the forge account one, or do not limit that workflow's runs"
            ) from None

    async def branch_rules(self, branch: str) -> BranchRules:
        def parse(data: Any) -> BranchRules:
            checks = (data["status_check_contexts"] or ["*"]) if data["enable_status_check"] else ()
            return BranchRules(frozenset(checks), int(data["required_approvals"]))

        return await self._get(f"/branches/{quote(branch)}", parse)

    async def rules_for_new_branch(self, name: str) -> BranchRules:
        return BranchRules()  # only an administrator may read them

    async def check_log(self, check: Check) -> str | None:
        # A status of Gitea Actions names its run and job by position, and the API wants their ids.
        if not (place := ACTIONS_JOB.search(check.url)):
            return None
        number = int(place[1])
        try:
            runs = await self._list(
                "/actions/runs",
                lambda run: (run["run_number"], run["id"]),
                inside="workflow_runs",
                wanted=lambda run: run[0] >= number,
            )
            jobs = await self._list(
                f"/actions/runs/{dict(runs)[number]}/jobs",
                lambda job: job["id"] if job["html_url"].endswith(check.url) else None,
                inside="jobs",
            )
            job = next(filter(None, jobs), None)
            return await self._api.tail(f"{self._root}/actions/jobs/{job}/logs") if job else None
        except KeyError, NotFound, Forbidden:  # runs are deleted, and only owners may list them
            return None

    async def comments(self, number: int) -> list[Comment]:
        try:  # this list has no pages
            return await self._get(f"/issues/{number}/comments", lambda data: [*map(wire.comment, data[:])])
        except NotFound, Transient:  # an item that does not exist gives 500
            await self.item(number)
            raise

    async def line_comments(self, number: int) -> list[Comment]:
        path = f"/pulls/{number}/reviews"

        async def comments_of(review: Review) -> list[Comment]:
            def parse(data: Any) -> Comment:
                return wire.line_comment(data, number, sha=review.sha, line=data["position"] or None)

            return await self._get(f"{path}/{review.id}/comments", lambda data: [parse(each) for each in data[:]])

        async with self._looking_for(f"pull request {number}"):
            reviews = await self._list(path, lambda data: wire.review(data) if data["comments_count"] else None)
        return [comment for review in reviews if review for comment in await comments_of(review)]

    async def standing(self, pull: Pull) -> Standing:
        # Gitea marks as official the latest verdict of each reviewer who has the right to approve.
        reviews = await self._list(
            f"/pulls/{pull.number}/reviews", lambda data: wire.review(data) if data["official"] else None
        )
        states = [review.state for review in reviews if review]
        if ReviewState.CHANGES_REQUESTED in states:
            return Standing(ReviewDecision.CHANGES_REQUESTED)
        is_approved = states.count(ReviewState.APPROVED) >= (await self.branch_rules(pull.base)).approvals
        return Standing(ReviewDecision.SATISFIED if is_approved else ReviewDecision.APPROVAL_REQUIRED)

    async def can_write(self, login: str) -> bool:
        # Only administrators may ask about others, and the answer overlooks a team's right to write code.
        answered = False
        with suppress(Forbidden):
            if await super().can_write(login):
                return True
            answered = True
        # Assignees are the writers, and in an organisation also the members of teams that only read code.
        assignees = await self._get("/assignees", lambda users: [user["login"].lower() for user in users[:]])
        if login.lower() not in assignees:
            return False
        writes = await self._teams()
        if all(writes.values()):
            return True
        with suppress(Forbidden):
            for team in filter(writes.get, writes):
                with suppress(NotFound):
                    return await self._api.get(f"/teams/{team}/members/{segment(login)}", bool)
            if answered:
                return False
        raise Outage(
            f"Gitea will not say whether {login} can write to {self.repo}: make the forge account "
            "an owner of the organisation, and give its token read:organization"
        )

    async def create_pull(self, *, title: str, body: str, head_repo: str, head_ref: str, base: str) -> Pull:
        async with self._looking_for(f"branch {base}, or {head_repo} no branch {head_ref}"):
            return await super().create_pull(title=title, body=body, head_repo=head_repo, head_ref=head_ref, base=base)

    async def merge(self, pull: Pull, sha: str, method: MergeMethod, message: str = "") -> None:
        if not sha:  # Gitea would take that for "any head"
            raise HeadMoved(f"no commit was named for pull request {pull.number}")
        fields = {"Do": method, "head_commit_id": sha} | ({"MergeMessageField": message} if message else {})
        try:
            async with self._changing(pull.number):
                await self._write("POST", f"/pulls/{pull.number}/merge", fields, wire.nothing)
        except Refused as error:
            if "head out of date" in str(error):
                raise HeadMoved(str(error)) from None
            if "is behind" in str(error):
                raise Behind(str(error)) from None
            if "not allowed to merge" in str(error):
                raise Denied(f"{error}: let the forge account merge into {pull.base}") from None
            if "try again later" in str(error):
                raise NotYet(
                    f"pull request {pull.number} conflicts with {pull.base}, or Gitea is still finding out"
                ) from None
            raise

    async def arm_auto_merge(self, pull: Pull, sha: str, method: MergeMethod) -> None:
        raise Refused("Gitea's auto-merge would also merge commits that are pushed later")

    async def disarm_auto_merge(self, pull: Pull) -> None:
        raise Refused("swarmd never arms Gitea's auto-merge")

    async def enqueue(self, pull: Pull, sha: str) -> None:
        raise Refused("Gitea has no merge queue")

    async def dequeue(self, pull: Pull) -> None:
        raise Refused("Gitea has no merge queue")

    async def rerun(self, run: int) -> None:
        raise Refused("Gitea's API cannot run a check again")

    async def react(self, number: int, place: CommentPlace, comment_id: int) -> None:
        comment_ids = [comment_id]
        if place is CommentPlace.REVIEW:  # its text is a comment, with an id of its own
            timeline = await self._timeline(number)
            comment_ids = [event.id for event in timeline if (event.kind, event.review) == ("review", comment_id)]
        for each in comment_ids:
            await self._react_to(f"/issues/comments/{each}")

    async def create_comment(self, number: int, body: str) -> Comment:
        try:
            return await super().create_comment(number, body)
        except UnknownOutcome:  # an item that does not exist gives 500
            with suppress(Outage):
                await self.item(number)
            raise

    async def add_label(self, number: int, label: str) -> None:
        async def add(name_or_id: str | int) -> bool:
            path, fields = f"/issues/{number}/labels", {"labels": [name_or_id]}
            return label in await self._write("POST", path, fields, lambda data: wire.names(data, "name"))

        async with self._changing(number):
            if not await add(label):  # an unknown name is answered with 200
                fields = {"name": label, "color": "#ededed"}
                await add(await self._write("POST", "/labels", fields, lambda data: int(data["id"])))

    async def remove_label(self, number: int, label: str) -> None:
        async with self._changing(number):  # only by id, and several labels can share a name
            for label_id in await self._get(
                f"/issues/{number}/labels", lambda data: [e["id"] for e in data[:] if e["name"] == label]
            ):
                await self._write("DELETE", f"/issues/{number}/labels/{label_id}", None, wire.nothing)

    @staticmethod
    def _parse_pull(data: Any) -> Pull:
        # False also stands for "draft" and "not checked yet". A head that contains its base has no conflict.
        unsure = data["draft"] or data["merge_base"] == data["base"]["sha"]
        return wire.pull(
            data,
            teams=wire.names(data.get("requested_reviewers_teams"), "name"),
            head_ref=data["head"]["label"],  # `ref` becomes refs/pull/N/head when the branch is deleted
            mergeable=data["mergeable"] or (None if unsure else False),
            readiness=Readiness.READY,  # Gitea holds administrators to its rules too, and tells them when it refuses
            maintainer_can_modify=data["allow_maintainer_edit"],
        )

    async def _read_account(self) -> Account:
        def parse(user: Any) -> Account:
            address = f"{user['login'].lower()}@noreply.{urlsplit(user['html_url']).hostname}"
            return Account(user["login"], user["full_name"] or user["login"], address)

        return await self._api.get("/user", parse)

    async def _comments_since(self, moment: int) -> list[Comment]:
        return await self._list("/issues/comments", wire.comment, {"since": stamp(moment)})

    async def _timeline(self, number: int) -> list[TimelineEvent]:
        # Page 0 is all of it or, in some versions, the first page. No header gives a total.
        events: set[TimelineEvent] = set()
        async with self._looking_for(f"pull request {number}"):
            for page in itertools.chain([0], range(2, MOST_PAGES)):
                url = self._api.url(f"{self._root}/issues/{number}/timeline", {"page": page, "limit": self.PAGE_SIZE})
                found, _ = await self._api.read(url, lambda data: [_timeline_event(each) for each in data or ()])
                if not found:
                    break
                events.update(found)
        return sorted(events)

    async def _confirm_in_sight(self) -> None:
        """Where 404 is the usual answer, one look at the repository serves for a while."""
        if self._api.clock.now() >= self._in_sight_until:
            await self.repository()
            self._in_sight_until = self._api.clock.now() + IN_SIGHT_SECONDS

    async def _teams(self) -> dict[int, bool]:
        """Whether each of the repository's teams may write code."""

        def writes(team: Any) -> bool:
            code = (team["units_map"] or {}).get("repo.code")
            return team["permission"] in ("owner", "admin") or code in ("admin", "write")

        try:
            return await self._get("/teams", lambda teams: {team["id"]: writes(team) for team in teams[:]})
        except Outage as error:
            if "not owned by an organization" in str(error):
                return {}
            raise


def _timeline_event(data: Any) -> TimelineEvent:
    commits = json.loads(data["body"])["commit_ids"] if data["type"] == "pull_push" else None
    return TimelineEvent(data["id"], data["type"], data["review_id"], commits[-1] if commits else "")
