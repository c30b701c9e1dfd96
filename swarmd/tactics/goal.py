"""A goal as Lean sees it, with the questions that methods ask of it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from swarmd.lean.reading import Definition, GoalView, Local, Tree
from swarmd.tactics import terms

MAX_DEFINITIONS = 32  # the nearest; in a large project a statement can reach hundreds


@dataclass(frozen=True)
class OpenGoal:
    view: GoalView

    @property
    def target(self) -> Tree:
        return self.view.target

    @property
    def has_mathlib(self) -> bool:
        return self.view.has_mathlib

    @cached_property
    def hypotheses(self) -> list[Local]:
        return [each for each in self.view.locals if each.type.is_proposition]

    @cached_property
    def statements(self) -> list[Tree]:
        """The target, and what each hypothesis says."""
        return [self.target, *(each.type for each in self.hypotheses)]

    @property
    def text(self) -> tuple[str, ...]:
        """Equal for goals that read the same."""
        return self.target.text, *(f"{each.name} : {each.type.text}" for each in self.view.locals)

    @cached_property
    def values(self) -> list[Local]:
        """The variables that hold data and that something is said of."""
        mentioned = terms.variables_in(*self.statements)
        return [each for each in self.view.locals if each.is_value and each.name in mentioned]

    def variables(self, *types: str) -> list[str]:
        """The names of the values of these types."""
        return [each.name for each in self.values if each.type.head in types]

    @cached_property
    def nodes(self) -> list[Tree]:
        return [node for statement in self.statements for node in statement.nodes()]

    @cached_property
    def parts(self) -> list[Tree]:
        """The terms in it that a script can name: those that are under no binder."""
        return terms.distinct(part for statement in self.statements for part in terms.outside_binders(statement))

    def mentions(self, *heads: str) -> bool:
        return any(node.head in heads for node in self.nodes)

    def involves(self, *types: str) -> bool:
        return any(node.type in types for node in self.nodes)

    @property
    def is_nonlinear(self) -> bool:
        return any(map(terms.is_nonlinear, self.parts))

    @property
    def has_induction_hypothesis(self) -> bool:
        return any(each.name.startswith("ih") for each in self.hypotheses)

    def fresh(self, stem: str) -> str:
        """A name that hides none of the goal's."""
        return next(self.fresh_names(stem))

    def fresh_names(self, stem: str) -> Iterator[str]:
        taken = {each.name for each in self.view.locals} | {node.binds for node in self.nodes}
        names = itertools.chain([stem], (f"{stem}{number}" for number in itertools.count(1)))
        return (name for name in names if name not in taken)

    def lower_bound(self, variable: str) -> tuple[int, str] | None:
        """The least value that a hypothesis such as `5 ≤ n` allows an integer, and that hypothesis."""
        bounds = [
            (value + compared.is_strict, each.name)
            for each in self.hypotheses
            if (compared := terms.comparison(each.type)) and compared.high.text == variable
            if (value := terms.signed_numeral(compared.low)) is not None
        ]
        return max(bounds, default=None)

    def upper_bound(self, variable: str) -> tuple[int, str] | None:
        bounds = [
            (value - compared.is_strict, each.name)
            for each in self.hypotheses
            if (compared := terms.comparison(each.type)) and compared.low.text == variable
            if (value := terms.signed_numeral(compared.high)) is not None
        ]
        return min(bounds, default=None)

    # The project's own definitions.

    @cached_property
    def definitions(self) -> list[Definition]:
        """Those that can be unfolded, the outermost first."""
        return [each for each in self.view.definitions if each.is_unfoldable][:MAX_DEFINITIONS]

    @property
    def recursive(self) -> list[str]:
        return [each.name for each in self.definitions if each.is_recursive]

    @property
    def plain(self) -> list[str]:
        return [each.name for each in self.definitions if not each.is_recursive]

    def simp_all(self, *more: str) -> str:
        return f"simp_all{terms.listed([*(each.name for each in self.definitions), *more])}"

    def grind(self, *more: str) -> str:
        """`grind` sees through reducible definitions, and refuses to be given one."""
        return f"grind{terms.listed([*(each.name for each in self.definitions if not each.is_reducible), *more])}"
