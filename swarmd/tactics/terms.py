"""Questions about terms, and how to write them into a script."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swarmd.lean.reading import Local, Tree

ADD, SUB, MUL, DIV, MOD, POW = (f"H{name}.h{name}" for name in ("Add", "Sub", "Mul", "Div", "Mod", "Pow"))
NEG, INV, DIVIDES = "Neg.neg", "Inv.inv", "Dvd.dvd"
CASTS = ("Nat.cast", "Int.cast", "Rat.cast")
BIG_OPERATORS = ("Finset.sum", "Finset.prod")
INTEGERS = ("Nat", "Int")
FIELDS = ("Rat", "Real", "Complex")
ORDERED = ("Nat", "Int", "Rat", "Real")
NUMBERS = (*INTEGERS, *FIELDS)
MAX_DIGITS = 200


class Comparison(NamedTuple):
    """`low < high` or `low ≤ high`, whichever way it was written."""

    low: Tree
    high: Tree
    is_strict: bool


def comparison(term: Tree) -> Comparison | None:
    match term.head, term.arguments:
        case "LE.le" | "LT.lt", [low, high]:
            return Comparison(low, high, term.head == "LT.lt")
        case "GE.ge" | "GT.gt", [high, low]:
            return Comparison(low, high, term.head == "GT.gt")
        case "Not", [denied] if inner := comparison(denied):
            return Comparison(inner.high, inner.low, not inner.is_strict) if inner.low.type in ORDERED else None
    return None


def equation(term: Tree) -> tuple[Tree, Tree] | None:
    """The sides of `a = b`."""
    return (term.arguments[0], term.arguments[1]) if term.head == "Eq" and len(term.arguments) == 2 else None


def disequation(term: Tree) -> tuple[Tree, Tree] | None:
    """The sides of `a ≠ b` or `¬ a = b`."""
    match term.head, term.arguments:
        case "Ne", [left, right]:
            return left, right
        case "Not", [denied]:
            return equation(denied)
    return None


def sides(term: Tree) -> tuple[Tree, Tree] | None:
    """The sides of any of those relations."""
    compared = comparison(term)
    return (compared.low, compared.high) if compared else equation(term) or disequation(term)


def type_of_sides(term: Tree) -> str:
    related = sides(term)
    return related[0].type if related else ""


def numeral(term: Tree) -> int | None:
    """The value of a numeral of a bearable size."""
    return int(term.text) if term.head == "numeral" and len(term.text) <= MAX_DIGITS else None


def signed_numeral(term: Tree) -> int | None:
    if term.head == NEG and term.arguments and (value := numeral(term.arguments[0])):
        return -value
    return numeral(term)


def is_binary(term: Tree, *heads: str) -> bool:
    return term.head in heads and len(term.arguments) == 2


def outside_binders(term: Tree) -> Iterator[Tree]:
    """The parts of a term that mean something where the term stands, the outer ones first."""
    yield term
    is_implication = term.head == "∀" and term.arguments and term.arguments[0].is_proposition
    if is_implication or term.head not in ("∀", "fun"):
        for argument in term.arguments:
            yield from outside_binders(argument)


def variables_in(*terms: Tree) -> set[str]:
    """The variables that are free in the terms."""
    nodes = [node for term in terms for node in term.nodes()]
    return {node.text for node in nodes if node.head == "variable"} - {node.binds for node in nodes}


def is_nonlinear(term: Tree) -> bool:
    """Whether it multiplies unknowns."""
    if is_binary(term, MUL):
        return all(variables_in(factor) for factor in term.arguments)
    return is_binary(term, POW) and bool(variables_in(term.arguments[0])) and (numeral(term.arguments[1]) or 0) > 1


def quantified(term: Tree) -> tuple[list[Local], Tree]:
    """The variables and premises that a statement begins with, and what it says of them."""
    binders = []
    while is_binary(term, "∀"):
        binders.append(Local(name=term.binds, type=term.arguments[0], is_instance=term.binds_instance))
        term = term.arguments[1]
    return binders, term


def conjuncts(term: Tree) -> list[Tree]:
    return [each for part in term.arguments for each in conjuncts(part)] if is_binary(term, "And") else [term]


def bound_by(term: Tree, head: str) -> Tree | None:
    """The `fun` of `∃ x, …` or `{x | …}`."""
    is_of_that_form = term.head == head and [each.head for each in term.arguments] == ["fun"]
    return term.arguments[0] if is_of_that_form and term.arguments[0].arguments else None


def distinct(terms: Iterable[Tree]) -> list[Tree]:
    return list({(term.text, term.type): term for term in terms}.values())


def one_line(term: Tree) -> str:
    return " ".join(term.text.split())


def bracketed(text: str) -> str:
    """The text as an argument: in brackets, unless it is one word."""
    return f"({text})" if " " in text or text.startswith("-") else text


def as_argument(term: Tree) -> str:
    return bracketed(one_line(term))


def typed(term: Tree) -> str:
    """The term with its type, which its numerals might otherwise lose."""
    is_plain = term.head == "variable" or term.head in CASTS or term.type not in NUMBERS
    return as_argument(term) if is_plain else f"({one_line(term)} : {term.type})"


def listed(items: Iterable[str]) -> str:
    """The `[…]` of a tactic, with a space before it, or nothing if it would be empty."""
    text = ", ".join(items)
    return f" [{text}]" if text else ""
