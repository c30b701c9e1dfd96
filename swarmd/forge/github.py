"""GitHub and GitHub Enterprise, with a token or as an App."""

import re
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit

from swarmd.errors import Outage
from swarmd.forge import wire
from swarmd.forge.credentials import Installation
from swarmd.forge.hosted import HostedForge, Query, segment
from swarmd.forge.http import Api, Forbidden, NotFound
from swarmd.forge.protocol import (
    Account,
    Check,
    CheckState,
    Comment,
    Gone,
    HeadMoved,
    LineComment,
    NotYet,
    Pull,
    Refused,
    RepoInfo,
    ReviewDecision,
    UnknownOutcome,
)

DISARM_AUTO_MERGE = """
mutation($id: ID!) { disablePullRequestAutoMerge(input: {pullRequestId: $id}) { clientMutationId } }"""
ARM_AUTO_MERGE = """
mutation($id: ID!, $sha: GitObjectID!) {
  enablePullRequestAutoMerge(input: {pullRequestId: $id, expectedHeadOid: $sha, mergeMethod: SQUASH}) {
    clientMutationId
  }
}"""

# REST shows a branch's required approvals only to its administrators, and knows nothing of code owners.
REVIEW_DECISION = """
query($id: ID!) {
  node(id: $id) {
    ... on PullRequest {
      reviewDecision
      latestOpinionatedReviews(first: 100, writersOnly: true) { totalCount nodes { state } }
    }
  }
}"""

LACKS_RIGHT = re.compile(r"not accessible|must have|not authorized|permission", re.IGNORECASE)


class GitHub(HostedForge):
    PAGE_PARAMETER = "per_page"
    PAGE_SIZE = 100
    # A new pull request then changes the last page only, and the others keep their ETags.
    OLDEST_FIRST: ClassVar[Query] = {"sort": "created", "direction": "asc"}
    pins_auto_merge = True

    def __init__(self, api: Api, repo: str) -> None:
        super().__init__(api, repo)
        self._graphql = replace(api, base=api.base.removesuffix("/v3"))

    async def repository(self) -> RepoInfo:
        repository = await super().repository()
        if isinstance(app := self._api.credential, Installation):  # an App's rights come with its token
            return replace(repository, can_push=app.rights.get("contents") == "write")
        return repository

    async def pulls_from(self, head_repo: str, head_ref: str, base: str) -> list[Pull]:
        query = {"state": "all", "head": f"{head_repo.partition('/')[0]}:{head_ref}", "base": base}
        return self._from_branch(await self._list("/pulls", self._parse_pull, query), head_repo, head_ref, base)

    async def is_auto_merge_armed(self, pull: Pull) -> bool:
        return pull.auto_merge

    async def checks(self, sha: str) -> list[Check]:
        runs = await self._list(f"/commits/{segment(sha)}/check-runs", _check_run, inside="check_runs")
        newest = {check.name: run_id for run_id, _, check in sorted(runs, key=lambda run: run[0])}
        # A run that a newer one cancelled says nothing. Other namesakes may belong to other workflows.
        current = [check for run_id, cancelled, check in runs if not cancelled or newest[check.name] == run_id]
        return current + await super().checks(sha)

    async def required_checks(self, branch: str) -> frozenset[str]:
        required = await self._get(f"/branches/{segment(branch)}", _protected_checks)
        return required.union(*(checks for checks, _ in await self._rules(branch)))

    async def check_log(self, check: Check) -> str | None:
        if check.id is None:
            return None
        try:
            return await self._api.tail(f"{self._root}/actions/jobs/{check.id}/logs")
        except NotFound, Gone:  # logs expire
            return None

    async def comments(self, number: int) -> list[Comment]:
        async with self._looking_for(f"item {number}"):
            comments = await self._list(f"/issues/{number}/comments", wire.comment)
        return sorted(comments, key=lambda comment: comment.id)

    async def line_comments(self, number: int) -> list[LineComment]:
        async with self._looking_for(f"pull request {number}"):
            return await self._list(f"/pulls/{number}/comments", lambda data: wire.line_comment(data, "line"))

    async def review_decision(self, pull: Pull) -> ReviewDecision:
        def parse(reply: Any) -> tuple[str | None, list[str]]:
            node = self._graphql_data(reply, Outage)["node"]
            reviews = node["latestOpinionatedReviews"]
            if reviews["totalCount"] > len(reviews["nodes"]):
                raise Outage(f"pull request {pull.number} has more than 100 reviewers")
            return node["reviewDecision"], [review["state"] for review in reviews["nodes"]]

        question = {"query": REVIEW_DECISION, "variables": {"id": pull.node_id}}
        decision, states = await self._graphql.ask("/graphql", question, parse)
        if "CHANGES_REQUESTED" in (decision, *states):
            return ReviewDecision.CHANGES_REQUESTED
        if decision is None:  # GitHub does not always derive a decision from rulesets
            required = max((approvals for _, approvals in await self._rules(pull.base)), default=0)
            approved = states.count("APPROVED") >= required
        else:
            approved = decision == "APPROVED"
        return ReviewDecision.SATISFIED if approved else ReviewDecision.APPROVAL_REQUIRED

    async def merge(self, pull: Pull, sha: str, trailers: str = "") -> None:
        fields = {"merge_method": "squash", "sha": sha} | ({"commit_message": trailers} if trailers else {})
        try:
            await self._write("PUT", f"/pulls/{pull.number}/merge", fields, lambda data: data["sha"])
        except Refused as error:
            if "Head branch was modified" in str(error):
                raise HeadMoved(str(error)) from None
            if "Base branch was modified" in str(error):
                raise NotYet(str(error)) from None
            if "not authorized" in str(error):
                raise Outage(f"{error}: let the forge account merge into {pull.base}") from None
            raise

    async def arm_auto_merge(self, pull: Pull, sha: str) -> None:
        await self._mutate(ARM_AUTO_MERGE, id=pull.node_id, sha=sha)

    async def disarm_auto_merge(self, pull: Pull) -> None:
        await self._mutate(DISARM_AUTO_MERGE, id=pull.node_id)

    async def _mutate(self, query: str, **variables: str) -> None:
        mutation = {"query": query, "variables": variables}
        await self._graphql.write("POST", "/graphql", mutation, lambda r: self._graphql_data(r, UnknownOutcome))

    async def rerun(self, check: Check) -> None:
        if check.id is None:
            raise Refused(f"{check.name} is not a GitHub Actions job, so swarmd cannot run it again")
        try:
            async with self._looking_for(f"job {check.id}"):
                await self._write("POST", f"/actions/jobs/{check.id}/rerun", {}, wire.nothing)
        except Forbidden as error:  # also the answer for a run that is too old or still going
            if LACKS_RIGHT.search(error.complaint):
                raise
            raise Refused(error.complaint) from None

    async def add_label(self, number: int, label: str) -> None:
        async with self._changing(number):
            await self._write("POST", f"/issues/{number}/labels", {"labels": [label]}, list)

    async def remove_label(self, number: int, label: str) -> None:
        try:
            await self._write("DELETE", f"/issues/{number}/labels/{segment(label)}", None, list)
        except NotFound:
            if label in (await self.item(number)).labels:
                raise

    @staticmethod
    def _parse_pull(data: Any) -> Pull:
        return wire.pull(
            data,
            teams=wire.names(data.get("requested_teams"), "slug"),
            head_ref=data["head"]["ref"],
            mergeable=data.get("mergeable"),
            behind=data.get("mergeable_state") == "behind",
            maintainer_can_modify=data.get("maintainer_can_modify", False),
            auto_merge=data["auto_merge"] is not None,
            node_id=data["node_id"],
        )

    def _head(self, head_repo: str, head_ref: str) -> dict[str, str]:
        owner, _, name = head_repo.lower().partition("/")
        sibling = head_repo.lower() != self.repo.lower() and self.repo.lower().startswith(f"{owner}/")
        return super()._head(head_repo, head_ref) | ({"head_repo": name} if sibling else {})

    async def _read_account(self) -> Account:
        path = "/user"
        if isinstance(installation := self._api.credential, Installation):
            path = "/users/" + segment(await installation.app.get("/app", lambda app: app["slug"] + "[bot]"))
        return await self._api.get(path, _account)

    async def _comments_since(self, moment: int) -> list[Comment]:
        # Without `since` the address is the same at every poll, and so is its ETag until something changes.
        newest_first = {"sort": "updated", "direction": "desc"}
        return await self._list("/issues/comments", wire.comment, newest_first, wanted=lambda c: c.updated_at >= moment)

    async def _rules(self, branch: str) -> list[tuple[frozenset[str], int]]:
        """The checks and the number of approvals that each of the branch's rules requires."""
        try:
            return await self._list(f"/rules/branches/{segment(branch)}", _rule)
        except Forbidden as error:
            if "Upgrade to GitHub" in error.complaint:  # a private repository on a plan without rulesets
                return []
            raise

    def _graphql_data(self, reply: Any, unsure: type[Outage]) -> Any:
        """GraphQL reports its failures with status 200."""
        if not reply.get("errors"):
            return reply["data"]
        kind, message = reply["errors"][0].get("type", ""), f"GitHub said: {reply['errors'][0]['message']}"
        if kind.startswith("RATE_LIMIT"):
            raise self._api.breaker.trip({})
        if kind in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
            raise Outage(f"{message}: give the forge credential write access to contents and pull requests")
        raise {"UNPROCESSABLE": Refused, "NOT_FOUND": Gone}.get(kind, unsure)(message)


def _account(user: Any) -> Account:
    address = f"{user['id']}+{user['login']}@users.noreply.{urlsplit(user['html_url']).hostname}"
    return Account(user["login"], user["name"] or user["login"], address)


def _check_run(run: Any) -> tuple[int, bool, Check]:
    if run["status"] != "completed" or run["conclusion"] == "action_required":
        state = CheckState.PENDING
    else:
        state = CheckState.PASSED if run["conclusion"] in ("success", "neutral", "skipped") else CheckState.FAILED
    # The check run of an Actions job has the job's id.
    job = run["id"] if run["app"] and run["app"].get("slug") == "github-actions" else None
    summary = run["output"]["title"] or run["conclusion"] or ""
    return run["id"], run["conclusion"] == "cancelled", Check(run["name"], state, summary, job, run["html_url"] or "")


def _protected_checks(branch: Any) -> frozenset[str]:
    required = branch["protection"].get("required_status_checks", {})
    return frozenset(() if required.get("enforcement_level") == "off" else required.get("contexts", ()))


def _rule(rule: Any) -> tuple[frozenset[str], int]:
    parameters = rule.get("parameters", {})
    checks = wire.names(parameters.get("required_status_checks"), "context")
    return checks, parameters.get("required_approving_review_count", 0)
