"""What GitHub and Gitea do alike."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from operator import attrgetter
from typing import Any, ClassVar
from urllib.parse import quote

from swarmd.forge import wire
from swarmd.forge.http import Api, Forbidden, NotFound
from swarmd.forge.paging import read_all
from swarmd.forge.protocol import (
    Account,
    Check,
    Comment,
    CommitStatus,
    Gone,
    Item,
    LineNote,
    Pull,
    Quota,
    Refused,
    RepoInfo,
    Review,
)
from swarmd.runtime.secrets import remember

type Query = dict[str, str]

REACTION = {"content": "eyes"}
STATUS_WORDS = {state: word for word, state in wire.STATUS_STATES.items()}


def segment(text: str) -> str:
    """Someone's text as one part of a path, even if it is `..`."""
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


class HostedForge(ABC):
    PAGE_PARAMETER: ClassVar[str]
    PAGE_SIZE: ClassVar[int]
    OLDEST_FIRST: ClassVar[Query]
    LINE_FIELD: ClassVar[str]  # of a new line comment

    def __init__(self, api: Api, repo: str) -> None:
        self.repo = repo
        self._api = api
        self._root = f"/repos/{repo}"
        self._account: tuple[str, Account] | None = None

    @staticmethod
    @abstractmethod
    def _parse_pull(data: Any) -> Pull: ...

    @abstractmethod
    async def _read_account(self) -> Account: ...

    @abstractmethod
    async def _comments_since(self, moment: int) -> list[Comment]: ...

    def quota(self) -> Quota:
        return self._api.breaker.quota()

    async def git_authorization(self) -> str:
        user_and_token = f"x-access-token:{await self._api.credential.token()}"
        return "Basic " + remember(b64encode(user_and_token.encode()).decode(), "git's header")

    async def account(self) -> Account:
        token = await self._api.credential.token()
        if not self._account or self._account[0] != token:
            self._account = token, await self._read_account()
        return self._account[1]

    async def repository(self) -> RepoInfo:
        return await self._get("", wire.repository)

    async def open_pulls(self) -> list[Pull]:
        return await self._list("/pulls", self._parse_pull, {"state": "open", **self.OLDEST_FIRST})

    async def pull(self, number: int) -> Pull:
        async with self._looking_for(f"pull request {number}"):
            return await self._get(f"/pulls/{number}", self._parse_pull)

    async def checks(self, sha: str) -> list[Check]:
        return await self._list(f"/commits/{segment(sha)}/status", wire.status, inside="statuses")

    async def active_runs(self, workflow: str) -> int:
        # A workflow's own list answers 404 when it does not exist, and that would cost quota every time.
        # Queued runs come first, so that one which starts in between is not missed.
        runs: set[tuple[int, str]] = set()
        for status in ("queued", "in_progress"):
            runs.update(
                await self._list(
                    "/actions/runs",
                    lambda run: (run["id"], wire.workflow_file(run)),
                    {"status": status},
                    inside="workflow_runs",
                )
            )
        return sum(file == workflow for _, file in runs)

    async def item(self, number: int) -> Item:
        async with self._looking_for(f"item {number}"):
            return await self._get(f"/issues/{number}", wire.item)

    async def comments_since(self, moment: float) -> list[Comment]:
        return sorted(await self._comments_since(int(moment)), key=attrgetter("updated_at", "id"))

    async def reviews(self, number: int) -> list[Review]:
        async with self._looking_for(f"pull request {number}"):
            reviews = await self._list(f"/pulls/{number}/reviews", wire.review)
        return sorted(filter(None, reviews), key=attrgetter("id"))

    async def can_write(self, login: str) -> bool:
        if not login:
            return False
        try:
            async with self._looking_for(f"user {login}"):
                return await self._get(
                    f"/collaborators/{segment(login)}/permission",
                    lambda data: data["permission"] in ("owner", "admin", "write"),
                )
        except Gone:
            return False

    async def create_pull(self, *, title: str, body: str, head_repo: str, head_ref: str, base: str) -> Pull:
        fields = {"title": title, "body": body, "base": base, **await self._head(head_repo, head_ref)}
        return await self._write("POST", "/pulls", fields, self._parse_pull)

    async def close(self, number: int) -> None:
        async with self._changing(number):
            await self._write("PATCH", f"/issues/{number}", {"state": "closed"}, wire.item)

    async def create_comment(self, number: int, body: str) -> Comment:
        async with self._changing(number):
            return await self._write("POST", f"/issues/{number}/comments", {"body": body}, wire.comment)

    async def edit_comment(self, comment_id: int, body: str) -> Comment:
        async with self._looking_for(f"comment {comment_id}"):
            return await self._write("PATCH", f"/issues/comments/{comment_id}", {"body": body}, wire.comment)

    async def sync_fork(self, fork: str, branch: str) -> None:
        try:
            await self._api.write("POST", f"/repos/{fork}/merge-upstream", {"branch": branch}, wire.nothing)
        except NotFound:
            raise Refused(f"{fork} has no branch {branch}, or the forge cannot sync forks") from None

    async def set_status(self, sha: str, status: CommitStatus) -> None:
        fields = {"context": status.name, "state": STATUS_WORDS[status.state], "description": status.description}
        await self._write("POST", f"/statuses/{segment(sha)}", fields, wire.nothing)

    async def create_review(self, number: int, sha: str, body: str, notes: Sequence[LineNote]) -> None:
        comments = [{"path": note.path, self.LINE_FIELD: note.line, "body": note.body} for note in notes]
        fields = {"event": "COMMENT", "commit_id": sha, "body": body, "comments": comments}
        async with self._changing(number):
            await self._write("POST", f"/pulls/{number}/reviews", fields, wire.nothing)

    async def _react_to(self, comment_path: str) -> None:
        async with self._looking_for("such comment"):
            await self._write("POST", f"{comment_path}/reactions", REACTION, wire.nothing)

    async def _head(self, head_repo: str, head_ref: str) -> dict[str, str | bool]:
        """The fields of a new pull request that say where it comes from."""
        ours = head_repo.lower() == self.repo.lower()
        return {"head": head_ref if ours else f"{head_repo.partition('/')[0]}:{head_ref}"}

    @staticmethod
    def _from_branch(pulls: list[Pull], head_repo: str, head_ref: str, base: str) -> list[Pull]:
        wanted = head_repo.lower(), head_ref, base
        matching = [pull for pull in pulls if (pull.head_repo.lower(), pull.head_ref, pull.base) == wanted]
        return sorted(matching, key=attrgetter("number"), reverse=True)

    async def _get[T](self, path: str, parse: Callable[[Any], T]) -> T:
        return await self._api.get(self._root + path, parse)

    async def _list[T](
        self,
        path: str,
        parse: Callable[[Any], T],
        query: Query | None = None,
        *,
        inside: str | None = None,
        wanted: Callable[[T], bool] = lambda _: True,
    ) -> list[T]:
        first_page = {self.PAGE_PARAMETER: self.PAGE_SIZE, "page": 1}
        url = self._api.url(self._root + path, {**(query or {}), **first_page})
        return await read_all(self._api, url, parse, size=self.PAGE_SIZE, inside=inside, wanted=wanted)

    async def _write[T](self, method: str, path: str, body: object, parse: Callable[[Any], T]) -> T:
        try:
            return await self._api.write(method, self._root + path, body, parse)
        except Forbidden as error:
            if "locked" in error.complaint:
                raise Refused(error.complaint) from None
            raise

    @asynccontextmanager
    async def _looking_for(self, thing: str) -> AsyncIterator[None]:
        """A 404 means that `thing` is gone only if the repository can still be seen."""
        try:
            yield
        except NotFound:
            await self.repository()
            raise Gone(f"{self.repo} has no {thing}") from None

    @asynccontextmanager
    async def _changing(self, number: int) -> AsyncIterator[None]:
        """A 404 to a write on an item that can still be read is GitHub's way to deny the right."""
        try:
            yield
        except NotFound:
            await self.item(number)
            raise
