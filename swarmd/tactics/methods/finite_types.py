"""Has the kernel try every value of `ZMod n`, `Fin n` and `Bool`, also of an integer that is only cast into one."""

from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer

FINITE = ("ZMod", "Fin", "Bool")


def moves(goal: OpenGoal) -> Iterator[Move]:
    casts = [part for part in goal.parts if part.head in terms.CASTS and part.type == "ZMod"]
    named = zip(goal.fresh_names("residue"), casts, strict=False)
    lines = [f"generalize {terms.one_line(cast)} = {name} at *" for name, cast in named]
    yield closer("\n".join([*lines, "set_option synthInstance.maxSize 4000 in decide +revert +kernel"]), 1.3)


METHOD = Method(lambda goal: goal.variables(*FINITE) or goal.involves("ZMod"), moves)
