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
    declaration: str
    goal: str
    context: list[str]  # each variable and hypothesis, as `name : type`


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
    vocabulary: list[str]  # the constants of Lean and Mathlib in the statement and in those definitions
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

    head: str  # the constant that is applied, or one of `∀`, `fun`, `Sort`, `numeral`, `variable` and `other`
    text: str
    is_proposition: bool
    arguments: list[Tree]  # for a binder, the variable's type and then the body
    binds: str
    binds_instance: bool

    def nodes(self) -> Iterator[Tree]:
        yield self
        for argument in self.arguments:
            yield from argument.nodes()


class Local(Message):
    name: str
    type: Tree


class GoalView(Message):
    locals: list[Local]
    target: Tree


class ScriptResult(Message):
    """How a script fared on a proof state. It is a hint, never a verdict."""

    is_proved: bool
    lemmas: list[str]  # the theorems that the proof uses
    diagnostics: list[Diagnostic]
    remaining: GoalView | None  # the first goal that is left, if that was asked for
