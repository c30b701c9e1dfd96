"""A word index over goal files, which picks the few that Lean is then asked about.

Lean takes milliseconds for each file, and a pool may have 50,000. Nothing is decided here: a goal is a duplicate, or a
usable lemma, only once Lean has read it.
"""

import heapq
import re
import sys
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from swarmd.goals.unsorry.statement import THEOREM, without_comment_lines

# These have one spelling, and no renaming or moving of binders changes them or their order.
FIXED_SIGNS = re.compile(r"(?<![\w'])[0-9]++(?!\w)|[+*^%∣∑∏]")
WORDS = re.compile(r"\w{3,}|\d+|[^\w\s():,.]")


class Signs(NamedTuple):
    """Checksums of the numbers and arithmetic signs, in their order."""

    of_statement: int
    of_file: int


def signs(source: str) -> Signs:
    def checksum(text: str) -> int:
        return zlib.crc32(" ".join(FIXED_SIGNS.findall(text)).encode())

    kept = without_comment_lines(source)
    return Signs(checksum(_last_statement(kept)), checksum(kept))


def symbols(source: str) -> tuple[str, ...]:
    """What a statement is about: its operators and constants, without its variables."""
    found = set(WORDS.findall(_last_statement(without_comment_lines(source))))
    return tuple(map(sys.intern, found or {""}))


def most_alike(source: str, others: Mapping[str, tuple[str, ...] | None], most: int, least_share: float) -> list[str]:
    """The goals that have the largest share of their symbols in common with this one."""
    wanted, scored = set(symbols(source)), []
    for goal_id, theirs in others.items():
        shared = len(wanted.intersection(theirs or ()))
        if (share := shared / (len(wanted) + len(theirs or ()) - shared)) >= least_share:
            scored.append((-share, goal_id))
    return [goal_id for _, goal_id in heapq.nsmallest(most, scored)]


def _last_statement(text: str) -> str:
    """Roughly: from after the last theorem's name to its proof."""
    name_and_statement = THEOREM.split(text)[-1].rpartition(":=")[0]
    return "".join(name_and_statement.split(maxsplit=1)[1:])
