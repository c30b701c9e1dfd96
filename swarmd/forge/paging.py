"""Reading a whole list, on forges that each mark its end in their own way."""

from collections.abc import Callable
from typing import Any

import httpx

from swarmd.errors import Outage
from swarmd.forge.http import Api

MOST_PAGES = 2000


async def read_all[T](
    api: Api,
    url: httpx.URL,
    parse: Callable[[Any], T],
    *,
    size: int,
    inside: str | None = None,
    wanted: Callable[[T], bool] = lambda _: True,
) -> list[T]:
    """Every entry once. On a sorted list, `wanted` ends the reading at the first entry that it rejects."""

    def parse_page(data: Any) -> list[tuple[object, T]]:
        # Gitea writes an empty list inside an object as null.
        entries = (data[inside] or []) if inside else data
        if not isinstance(entries, list):
            raise TypeError
        return [(entry.get("id") or repr(entry), parse(entry)) for entry in entries]

    found: dict[object, T] = {}
    visited: list[httpx.URL] = []
    totals: set[int | None] = set()
    while True:
        page, reply = await api.read(url, parse_page)
        count = reply.headers.get("x-total-count", "")
        total = int(count) if count.isdecimal() else None
        totals.add(total)
        found.update(page)
        if not all(wanted(entry) for _, entry in page):
            break
        # Some of Gitea's lists have no Link. And an ETag covers only the body, so a full page that was
        # the last can answer 304 when it no longer is.
        more = len(page) >= size if total is None else bool(page) and len(found) < total
        if not reply.next_page and not more:
            break
        visited.append(url)
        if len(visited) >= MOST_PAGES:
            raise Outage(f"{url.path} has more than {MOST_PAGES} pages")
        if reply.next_page:
            # Only its query is used, so a Link cannot lead the credential anywhere else.
            url = url.copy_merge_params(httpx.QueryParams(reply.next_page.partition("?")[2]))
        else:
            url = url.copy_set_param("page", len(visited) + 1)

    if None in totals or len(totals) > 1:
        # When an entry leaves the list, a later one slips onto a page that was already read.
        # Going back finds it, and pages that did not change cost GitHub no quota.
        for earlier in reversed(visited):
            found.update((await api.read(earlier, parse_page))[0])
    return [entry for entry in found.values() if wanted(entry)]
