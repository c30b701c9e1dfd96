"""What the reader says of a Lean file. `programs/Swarmd/` has the other side of each of these types."""

from collections.abc import Iterator
from enum import StrEnum

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True, defer_build=True)


class Span(Message):
    """A stretch of a file, in bytes of UTF-8."""

    start: int
    stop: int

    def __contains__(self, offset: int) -> bool:
        return self.start <= offset < self.stop

    @property
    def size(self) -> int:
        return self.stop - self.start


class Diagnostic(Message):
    severity: str  # "error", "warning" or "information"
    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.severity}: {self.text}"


class Kind(StrEnum):
    THEOREM = "theorem"
    DEFINITION = "definition"
    INSTANCE = "instance"
    TYPE = "type"  # an inductive type or a structure
    SCOPE = "scope"  # `open`, `variable`, `end` and the like
    REMARK = "remark"  # it declares nothing, as `#check` and `example` do
    OTHER = "other"


class Objection(Message):
    """Something that a provider may not write."""

    offset: int
    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}"


class Prefix(Message):
    """An `open … in`, or the like, before a command."""

    span: Span
    keyword: str
    is_copied: bool  # the goal file's command of the same name has it too


class Declaration(Message):
    name: str  # in full; empty where the author gave none
    kind: Kind
    visibility: Span  # where `private` stands, or would
    is_private: bool
    proper: Span  # from the keyword on
    statement: Span  # from the name to the end of the type
    signature: Span  # the same without the name
    value: Span  # from the `:=` or the first case on
    has_sorry: bool


class LeanCommand(Message):
    span: Span
    kind: Kind
    keyword: str
    prefixes: list[Prefix]
    declarations: list[Declaration]  # several in a `mutual` block
    original: int | None  # the goal file's command that has the same text, or declares the same name
    is_copied: bool
    has_same_statement: bool
    objections: list[Objection]

    @property
    def objections_beyond_modifiers(self) -> list[Objection]:
        start = self.prefixes[-1].span.stop if self.prefixes else self.span.start
        stop = self.declarations[0].proper.start if self.declarations else start
        return [each for each in self.objections if not start <= each.offset < stop]


class Outline(Message):
    commands: list[LeanCommand]
    comments: list[Span]  # each with the blanks around it
    diagnostics: list[Diagnostic]  # its errors, or if it has none and was run, its warnings

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]


class Hole(Message):
    """One `sorry` or `admit`."""

    span: Span
    is_term: bool  # or a tactic
    declaration: str
    goal: str
    context: list[str]  # each variable and hypothesis, as `name : type`

    def described(self) -> str:
        return "\n".join([*self.context, f"⊢ {self.goal}"])


class Position(Message):
    line: int  # from 1
    column: int  # in characters, from 0


class Definition(Message):
    """A definition or a type that a statement reaches, and that is not Lean's or Mathlib's."""

    name: str
    module: str  # empty for the file's own
    start: Position
    stop: Position
    is_type: bool
    is_unfoldable: bool
    is_recursive: bool
    is_reducible: bool


class Influence(Message):
    """An imported instance, notation or alias by which a statement was read, and that is not Lean's or Mathlib's."""

    kind: str
    name: str
    module: str
    redefines: bool  # it gives a new meaning to what could be said without it


class OpenTheorem(Message):
    """A theorem whose own proof has a `sorry`."""

    name: str
    flaw: str | None  # why no proof of its statement could be sound
    likeness: str  # equal for theorems that differ only in names, notation, layout, or where their binders stand
    definitions: list[Definition]  # the nearest first
    influences: list[Influence]


class Reading(Message):
    """A file that was run. One that has errors gets only its outline."""

    outline: Outline
    holes: list[Hole]
    theorems: list[OpenTheorem]
    auto_bound: list[str]  # the names that Lean bound by itself
    constants: list[str]  # all that the file declares, Lean's generated ones too


class Tree(Message):
    """A term as Lean understood it. Implicit arguments are left out."""

    head: str  # the constant that is applied, or one of `∀`, `fun`, `Sort`, `numeral`, `variable`, `apply` and `other`
    text: str
    type: str  # the constant at the head of its type, or `Prop`
    arguments: list[Tree] = []  # for a binder, the variable's type and the body; for `apply`, the function first
    binds: str = ""
    binds_instance: bool = False

    @property
    def is_proposition(self) -> bool:
        return self.type == "Prop"

    def nodes(self) -> Iterator[Tree]:
        yield self
        for argument in self.arguments:
            yield from argument.nodes()


class Local(Message):
    """A variable or a hypothesis."""

    name: str
    type: Tree
    is_instance: bool = False
    has_value: bool = False  # from `let` or `set`

    @property
    def is_value(self) -> bool:
        """Whether it holds data, and is no hypothesis, type, function or instance."""
        return not (self.type.is_proposition or self.is_instance or self.type.head in ("Sort", "∀"))


class GoalView(Message):
    locals: list[Local]
    has_unnamed: bool  # variables or hypotheses, which are not among `locals`
    target: Tree
    definitions: list[Definition]  # the nearest first
    vocabulary: list[str]  # the constants of Lean and Mathlib in the goal and in those definitions
    has_mathlib: bool


class Subgoal(Message):
    """A goal that a step has left."""

    state: int
    tag: str
    key: str  # equal for goals that read the same


class ScriptResult(Message):
    """How a script fared on a proof state. It is a hint, never a verdict."""

    subgoals: list[Subgoal] | None = None  # None: it failed
    is_slow: bool = False  # it was cut short
    lemmas: list[str] = []  # the theorems that the proof uses
    diagnostics: list[Diagnostic] = []

    @property
    def is_proved(self) -> bool:
        return self.subgoals == []


class ProofStep(Message):
    span: Span
    first_half: Span | None = None  # for `a <;> b`, where `a` stands


class Fault(Message):
    """An error in an unfinished proof."""

    offset: int
    line: int
    text: str
    goal: str  # that the failing tactic was given, if it is in one


class Dissection(Message):
    """An unfinished proof that was run: what is wrong with it, and where it can be cut."""

    faults: list[Fault]
    warnings: list[Diagnostic]
    holes: list[Hole]
    commands: list[Span]
    blocks: list[list[ProofStep]]  # each sequence of tactics that is run once, the outer ones first
    proofs: list[Span]  # each term that proves something whose statement is written out
    lists: list[list[Span]]  # the items of each `[…]`


class FoundDeclaration(Message):
    name: str
    type: str  # its name and its whole signature
    module: str
