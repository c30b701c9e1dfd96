"""Writes a step and the proofs of the goals that it left as one script. No I/O."""

import re
import textwrap
from collections.abc import Sequence

GAP = re.compile(r"^(?P<indent> *)(?P<start>.*(?::=|=>)) \?(?P<tag>gap\d+)$", re.MULTILINE)
MAX_LINE = 100


def indented(script: str, columns: int = 2) -> str:
    return textwrap.indent(script, " " * columns)


def joined(step: str, proofs: Sequence[tuple[str, str]]) -> str:
    """`proofs` has the tag of each goal and its proof, in Lean's order."""
    by_tag = dict(proofs)
    gaps = {found["tag"] for found in GAP.finditer(step)}

    def filled(found: re.Match[str]) -> str:
        opening = found["indent"] + found["start"] + (" by" if found["start"].endswith(":=") else "")
        proof = by_tag.get(found["tag"], "skip")
        if "\n" not in proof and len(opening) + len(proof) < MAX_LINE:
            return f"{opening} {proof}"
        return f"{opening}\n{indented(proof, len(found['indent']) + 2)}"

    rest = [proof for tag, proof in proofs if tag not in gaps]
    if len(rest) > 1 and len(set(rest)) == 1:
        rest = [f"all_goals\n{indented(rest[0])}" if "\n" in rest[0] else f"all_goals {rest[0]}"]
    elif len(rest) > 1:
        rest = [f"· {indented(proof).lstrip()}" for proof in rest]
    return "\n".join([GAP.sub(filled, step), *rest])
