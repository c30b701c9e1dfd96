"""GitHub and GitHub Enterprise, with a token or as an App."""

import re
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit

from swarmd.errors import Denied, Outage
from swarmd.forge import github_checks, github_rules, wire
from swarmd.forge.credentials import Installation
from swarmd.forge.github_pulls import OpenPulls
from swarmd.forge.hosted import HostedForge, Query, segment
from swarmd.forge.http import Api, Forbidden, NotFound
from swarmd.forge.pace import WritePace
from swarmd.forge.protocol import (
    Account,
    BranchRules,
    Check,
    Comment,
    CommentPlace,
    Gone,
    HeadMoved,
    MergeMethod,
    NotYet,
    Pull,
    Readiness,
    Refused,
    RepoInfo,
    ReviewDecision,
    Standing,
    UnknownOutcome,
)
from swarmd.runtime.clock import stamp

DISARM_AUTO_MERGE = """
mutation($id: ID!) { disablePullRequestAutoMerge(input: {pullRequestId: $id}) { clientMutationId } }"""
ARM_AUTO_MERGE = """
mutation($id: ID!, $sha: GitObjectID!, $method: PullRequestMergeMethod!) {
  enablePullRequestAutoMerge(input: {pullRequestId: $id, expectedHeadOid: $sha, mergeMethod: $method}) {
    clientMutationId
  }
}"""
ENQUEUE = """
mutation($id: ID!, $sha: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $sha}) { clientMutationId }
}"""
DEQUEUE = """
mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"""
REACT = """
mutation($id: ID!) { addReaction(input: {subjectId: $id, content: EYES}) { clientMutationId } }"""

# REST shows a branch's required approvals only to its administrators, and knows nothing of code owners.
STANDING = """
query($id: ID!) {
  node(id: $id) {
    ... on PullRequest {
      reviewDecision
      isMergeQueueEnabled
      isInMergeQueue
      latestOpinionatedReviews(first: 100, writersOnly: true) { totalCount nodes { state } }
    }
  }
}"""

LACKS_RIGHT = re.compile(r"not accessible|must have|not authorized|permission", re.IGNORECASE)
# By `mergeable_state`. "unstable" means that a check which is not required is not green.
READINESS = {
    "clean": Readiness.READY,
    "has_hooks": Readiness.READY,
    "unstable": Readiness.READY,
    "behind": Readiness.BEHIND,
    "unknown": Readiness.UNKNOWN,
}


class GitHub(HostedForge):
    PAGE_PARAMETER = "per_page"
    PAGE_SIZE = 100
    OLDEST_FIRST: ClassVar[Query] = {"sort": "created", "direction": "asc"}
    LINE_FIELD = "line"
    pins_auto_merge = True

    def __init__(self, api: Api, repo: str) -> None:
        super().__init__(replace(api, pace=WritePace(api.clock)), repo)
        self._graphql = replace(self._api, base=api.base.removesuffix("/v3"))
        self._open_pulls = OpenPulls(super().open_pulls, self._recently_updated, api.clock)

    async def open_pulls(self) -> list[Pull]:
        return await self._open_pulls.read()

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

    async def was_pushed_after(self, pull: Pull, comment: Comment) -> bool:
        # A commit's own dates are its author's to choose, so only the times of pushes count.
        if pull.head_repo_pushed_at is not None and pull.head_repo_pushed_at <= comment.created_at:
            return False
        url = self._api.url(f"/repos/{pull.head_repo}/activity", {"ref": f"refs/heads/{pull.head_ref}", "per_page": 1})
        try:
            latest, _ = await self._api.read(
                url, lambda data: [(e["after"], wire.moment(e["timestamp"])) for e in data]
            )
        except NotFound, Forbidden:  # a fork that is private, or deleted
            return True
        return not any(sha == pull.head_sha and at <= comment.created_at for sha, at in latest)

    async def checks(self, sha: str) -> list[Check]:
        # The runs come first, so that every job of a run that has ended is among the jobs.
        runs = await self._list("/actions/runs", github_checks.workflow_run, {"head_sha": sha}, inside="workflow_runs")
        jobs = await self._list(f"/commits/{segment(sha)}/check-runs", github_checks.check_run, inside="check_runs")
        return github_checks.current(runs, jobs) + await super().checks(sha)

    async def branch_rules(self, branch: str) -> BranchRules:
        protection = await self._get(f"/branches/{segment(branch)}", github_rules.of_protection)
        return github_rules.together([protection, await self.rules_for_new_branch(branch)])

    async def rules_for_new_branch(self, name: str) -> BranchRules:
        """The rulesets that match the name. Classic protection shows only on a branch that exists."""
        try:
            return github_rules.together(await self._list(f"/rules/branches/{segment(name)}", github_rules.of_rule))
        except Forbidden as error:
            if "Upgrade to GitHub" in error.complaint:  # a private repository on a plan without rulesets
                return BranchRules()
            raise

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

    async def line_comments(self, number: int) -> list[Comment]:
        def parse(data: Any) -> Comment:
            return wire.line_comment(data, number, sha=data["original_commit_id"], line=data.get("line"))

        async with self._looking_for(f"pull request {number}"):
            return await self._list(f"/pulls/{number}/comments", parse)

    async def standing(self, pull: Pull) -> Standing:
        def parse(reply: Any) -> tuple[str | None, list[str], bool, bool]:
            node = self._graphql_data(reply, Outage)["node"]
            reviews = node["latestOpinionatedReviews"]
            if reviews["totalCount"] > len(reviews["nodes"]):
                raise Outage(f"pull request {pull.number} has more than 100 reviewers")
            states = [review["state"] for review in reviews["nodes"]]
            return (
                node["reviewDecision"],
                states,
                bool(node.get("isMergeQueueEnabled")),
                bool(node.get("isInMergeQueue")),
            )

        question = {"query": STANDING, "variables": {"id": pull.node_id}}
        decision, states, needs_queue, is_in_queue = await self._graphql.ask("/graphql", question, parse)
        return Standing(await self._review_decision(pull, decision, states), needs_queue, is_in_queue)

    async def _review_decision(self, pull: Pull, decision: str | None, states: list[str]) -> ReviewDecision:
        if "CHANGES_REQUESTED" in (decision, *states):
            return ReviewDecision.CHANGES_REQUESTED
        if decision is None:  # GitHub does not always derive a decision from rulesets
            is_approved = states.count("APPROVED") >= (await self.rules_for_new_branch(pull.base)).approvals
        else:
            is_approved = decision == "APPROVED"
        return ReviewDecision.SATISFIED if is_approved else ReviewDecision.APPROVAL_REQUIRED

    async def merge(self, pull: Pull, sha: str, method: MergeMethod, message: str = "") -> None:
        fields = {"merge_method": method, "sha": sha} | ({"commit_message": message} if message else {})
        try:
            await self._write("PUT", f"/pulls/{pull.number}/merge", fields, lambda data: data["sha"])
        except Refused as error:
            if "Head branch was modified" in str(error):
                raise HeadMoved(str(error)) from None
            if "Base branch was modified" in str(error):
                raise NotYet(str(error)) from None
            if "not authorized" in str(error):
                raise Denied(f"{error}: let the forge account merge into {pull.base}") from None
            raise

    async def arm_auto_merge(self, pull: Pull, sha: str, method: MergeMethod) -> None:
        await self._mutate(ARM_AUTO_MERGE, id=pull.node_id, sha=sha, method=method.name)

    async def disarm_auto_merge(self, pull: Pull) -> None:
        await self._mutate(DISARM_AUTO_MERGE, id=pull.node_id)

    async def enqueue(self, pull: Pull, sha: str) -> None:
        await self._mutate(ENQUEUE, id=pull.node_id, sha=sha)

    async def dequeue(self, pull: Pull) -> None:
        await self._mutate(DEQUEUE, id=pull.node_id)

    async def react(self, number: int, place: CommentPlace, comment_id: int) -> None:
        if place is CommentPlace.CONVERSATION:
            await self._react_to(f"/issues/comments/{comment_id}")
        elif place is CommentPlace.LINE:
            await self._react_to(f"/pulls/comments/{comment_id}")
        else:  # REST has no reactions to reviews
            async with self._looking_for(f"review {comment_id}"):
                node = await self._get(f"/pulls/{number}/reviews/{comment_id}", lambda data: data["node_id"])
            await self._mutate(REACT, id=node)

    async def _mutate(self, query: str, **variables: str) -> None:
        mutation = {"query": query, "variables": variables}
        await self._graphql.write("POST", "/graphql", mutation, lambda r: self._graphql_data(r, UnknownOutcome))

    async def rerun(self, run: int) -> None:
        try:
            async with self._looking_for(f"workflow run {run}"):
                await self._write("POST", f"/actions/runs/{run}/rerun-failed-jobs", {}, wire.nothing)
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
        pushed_at = (data["head"]["repo"] or {}).get("pushed_at")
        return wire.pull(
            data,
            teams=wire.names(data.get("requested_teams"), "slug"),
            head_ref=data["head"]["ref"],
            mergeable=data.get("mergeable"),
            readiness=READINESS.get(data.get("mergeable_state", "unknown"), Readiness.BLOCKED),
            head_repo_pushed_at=wire.moment(pushed_at) if pushed_at else None,
            maintainer_can_modify=data.get("maintainer_can_modify", False),
            auto_merge=data["auto_merge"] is not None,
            node_id=data["node_id"],
        )

    async def _head(self, head_repo: str, head_ref: str) -> dict[str, str | bool]:
        fields = await super()._head(head_repo, head_ref)
        if head_repo.lower() == self.repo.lower():
            return fields
        owner, _, name = head_repo.lower().partition("/")
        # GitHub takes this for true unless told, and then refuses all but a person's own fork.
        fields["maintainer_can_modify"] = owner == (await self.account()).login.lower()
        if self.repo.lower().startswith(f"{owner}/"):
            fields["head_repo"] = name
        return fields

    async def _recently_updated(self, page: int, size: int) -> list[Pull]:
        query = {"state": "all", "sort": "updated", "direction": "desc", "per_page": str(size), "page": str(page)}
        url = self._api.url(f"{self._root}/pulls", query)
        pulls, _ = await self._api.read(url, lambda data: [self._parse_pull(entry) for entry in data[:]])
        return pulls

    async def _read_account(self) -> Account:
        path = "/user"
        if isinstance(installation := self._api.credential, Installation):
            path = "/users/" + segment(await installation.app.get("/app", lambda app: app["slug"] + "[bot]"))
        return await self._api.get(path, _account)

    async def _comments_since(self, moment: int) -> list[Comment]:
        # `moment` stays the same until there is a new comment, and so do the address and its ETag.
        query = {"since": stamp(moment), "sort": "updated", "direction": "desc"}
        return await self._list("/issues/comments", wire.comment, query)

    def _graphql_data(self, reply: Any, unsure: type[Outage]) -> Any:
        """GraphQL reports its failures with status 200."""
        if not reply.get("errors"):
            return reply["data"]
        kind, message = reply["errors"][0].get("type", ""), f"GitHub said: {reply['errors'][0]['message']}"
        if kind.startswith("RATE_LIMIT"):
            raise self._api.breaker.trip({})
        if kind in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
            raise Denied(f"{message}: give the forge credential write access to contents and pull requests")
        raise {"UNPROCESSABLE": Refused, "NOT_FOUND": Gone}.get(kind, unsure)(message)


def _account(user: Any) -> Account:
    address = f"{user['id']}+{user['login']}@users.noreply.{urlsplit(user['html_url']).hostname}"
    return Account(user["login"], user["name"] or user["login"], address)
