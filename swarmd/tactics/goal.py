"""A goal as Lean sees it, in the shape from which scripts are chosen."""

from collections.abc import Iterator
from dataclasses import dataclass

from swarmd.lean.reading import Definition, GoalView, OpenTheorem, Tree

MAX_DEFINITIONS = 32  # the nearest; in a large project a statement can reach hundreds


@dataclass(frozen=True)
class Binder:
    name: str
    type: Tree
    is_instance: bool = False

    @property
    def is_value(self) -> bool:
        """Whether it holds data, and is no hypothesis, type, function or instance."""
        return not (self.type.is_proposition or self.is_instance or self.type.head in ("Sort", "∀"))


@dataclass(frozen=True)
class Formula:
    """A statement as its proof sees it, once the patterns in `introduced` have been introduced."""

    binders: tuple[Binder, ...]
    conclusion: Tree
    introduced: tuple[str, ...]

    def named(self, *types: str) -> list[str]:
        """The variables of these types."""
        return [binder.name for binder in self.binders if binder.type.head in types]

    @property
    def values(self) -> list[str]:
        return [binder.name for binder in self.binders if binder.is_value]

    def nodes(self) -> Iterator[Tree]:
        for tree in (*(binder.type for binder in self.binders), self.conclusion):
            yield from tree.nodes()


def made_up(head: str, text: str, *arguments: Tree) -> Tree:
    """A proposition that Lean has not shown, but that a script will bring about."""
    return Tree(head=head, text=text, is_proposition=True, arguments=list(arguments), binds="", binds_instance=False)


FALSE = made_up("False", "False")


def one_line(tree: Tree) -> str:
    return " ".join(tree.text.split())


def as_argument(tree: Tree) -> str:
    """The term's text, bracketed unless it is one word."""
    text = one_line(tree)
    return f"({text})" if " " in text or text.startswith("-") else text


def variables_in(*trees: Tree) -> set[str]:
    return {node.text for tree in trees for node in tree.nodes() if node.head == "variable"}


def read_formula(target: Tree, stated: tuple[Binder, ...] = ()) -> Formula:
    """Moves the target's leading quantifiers and premises among the binders."""
    binders, introduced = list(stated), []
    while target.head == "∀":
        binders.append(Binder(target.binds, target.arguments[0], target.binds_instance))
        introduced.append(target.binds)
        target = target.arguments[1]
    if target.head == "Not" and _is_existence(target.arguments[0]):
        body, witnesses = target.arguments[0], []
        while _is_existence(body):
            function = body.arguments[0]
            witnesses.append(Binder(function.binds, function.arguments[0]))
            body = function.arguments[1]
        parts = [*witnesses, Binder("witnessed", body)]
        binders += parts
        introduced.append(f"⟨{', '.join(part.name for part in parts)}⟩")
        target = FALSE
    return Formula(tuple(binders), target, tuple(introduced))


def _is_existence(tree: Tree) -> bool:
    return tree.head == "Exists" and [each.head for each in tree.arguments] == ["fun"]


@dataclass(frozen=True)
class Target:
    formula: Formula
    definitions: list[Definition]  # those that can be unfolded, outermost first
    inductives: list[str]
    vocabulary: list[str]

    @classmethod
    def of(cls, theorem: OpenTheorem, view: GoalView) -> Target:
        stated = tuple(Binder(each.name, each.type) for each in view.locals)
        unfoldable = [each for each in theorem.definitions if each.is_unfoldable]
        inductives = [each.name for each in theorem.definitions if each.is_type]
        return cls(read_formula(view.target, stated), unfoldable[:MAX_DEFINITIONS], inductives, theorem.vocabulary)

    @property
    def names(self) -> list[str]:
        return [definition.name for definition in self.definitions]

    @property
    def recursive(self) -> list[str]:
        return [definition.name for definition in self.definitions if definition.is_recursive]

    @property
    def plain(self) -> list[str]:
        return [definition.name for definition in self.definitions if not definition.is_recursive]
