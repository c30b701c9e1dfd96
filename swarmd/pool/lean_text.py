"""Lean source as text: its header, its top-level commands, and where a statement ends.

This reads layout, not meaning. Anything that soundness rests on is decided by the checker.
"""

import io
import re
from dataclasses import dataclass

from swarmd.errors import WorkError

MAX_SOURCE = 1 << 20

NAME = r"(?:«[^»\n]*»|[^\W\d][\w'!?]*)(?:\.(?:«[^»\n]*»|[\w'!?]+))*"
IMPORT = re.compile(rf"\s*(?:public\s+)?(?:meta\s+)?import\s+(?:all\s+)?({NAME})")
PLAIN_HEADER = re.compile(rf"(?:[ \n]|--[^\n\r]*\n|/-[^-!](?:(?!-/|/-).)*+-/|import +{NAME})*+", re.DOTALL)
NOT_CODE = re.compile(
    r"""--[^\n]*|/-|«[^»\n]*»|(?<![\w'])r(#*)".*?"\1|"(?:\\.|[^"\\])*"|(?<![\w'])'(?:\\[^\n][^'\n]{0,5}|[^'\\\n])'""",
    re.DOTALL,
)
COMMENT_EDGE = re.compile(r"/-|-/")
MODIFIERS = r"(?:@\[[^\]]*\]\s*|(?:private|protected|public|noncomputable|partial|unsafe|nonrec|local|scoped)\s+)*"
KEYWORDS = (
    "import|open|def|abbrev|theorem|lemma|example|instance|structure|inductive|class|axiom|opaque|namespace|"
    "section|end|variable|universe|set_option|attribute|mutual|notation|infix[lr]?|prefix|postfix|macro|"
    "macro_rules|syntax|elab|elab_rules|export|initialize|run_cmd|#[a-z_]+"
)
COMMAND = re.compile(rf"^{MODIFIERS}({KEYWORDS})(?![\w'.])(?:\s+({NAME}))?", re.MULTILINE)
STATEMENT_TOKEN = re.compile(
    r"[(\[{⟨⦃]|[)\]}⟩⦄]|:=|(?<![\w.'])(?:let|have|letI|haveI|match|fun)(?![\w'])|^\s*\|.*=>", re.MULTILINE
)
RUNS_CODE = re.compile(
    r"(?<![\w.'])(?:#eval!?|#guard|eval%|run_(?:cmd|tac|elab|meta)|by_elab|elab|elab_rules|(?:builtin_)?initialize|"
    r"include_str|d?simproc(?:_decl)?|unsafe|implemented_by|extern)(?![\w'])"
    r"|@\[[^\]]{0,200}\b(?:tactic|\w+_elab|init)\b"
)
SORRY = re.compile(r"(?<![\w.'])sorry(?![\w'])")


@dataclass(frozen=True)
class Lemma:
    """A proved result that a proof may import."""

    module: str
    name: str
    statement: str


@dataclass(frozen=True)
class Header:
    imports: tuple[str, ...]
    end: int  # just past the last import
    plain: bool  # nothing but `import NAME` and ordinary comments, so that Lean surely reads it as we do


@dataclass(frozen=True)
class Declaration:
    """One top-level command. `source[start:end]` is its text, without the comments around it."""

    keyword: str
    name: str
    start: int
    end: int

    @property
    def is_theorem(self) -> bool:
        return self.keyword in ("theorem", "lemma")


def decode(data: bytes, name: str, limit: int = MAX_SOURCE) -> str:
    if len(data) > limit:
        raise WorkError(f"{name}: {len(data):,} bytes is past the limit of {limit:,}")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise WorkError(f"{name}: not UTF-8 ({error.reason})") from None


def code_only(source: str, keep_literals: bool = False) -> str:
    """The same length and lines, with comments and the insides of literals blanked."""
    pieces, position = [], 0
    while found := NOT_CODE.search(source, position):
        end = found.end()
        if found[0] == "/-":
            depth = 1
            while depth and (edge := COMMENT_EDGE.search(source, end)):
                depth, end = depth + (1 if edge[0] == "/-" else -1), edge.end()
        text = source[found.start() : end]
        if text.startswith(("--", "/-")):
            text = re.sub(r"[^\n]", " ", text)
        elif not keep_literals and not text.startswith("«"):
            text = text[0] + "_" * (len(text) - 2) + text[-1]
        pieces += [source[position : found.start()], text]
        position = end
    return "".join(pieces) + source[position:]


def header(source: str) -> Header:
    code = code_only(source)
    opening = re.match(r"(\s*module\b)?(\s*prelude\b)?", code)
    end = opening.end() if opening else 0
    imports = []
    while found := IMPORT.match(code, end):
        imports.append(found[1])
        end = found.end()
    return Header(tuple(imports), end, plain=PLAIN_HEADER.fullmatch(source, 0, end) is not None)


def with_imports(source: str, modules: list[str]) -> str:
    head = header(source)
    added = "\n".join(f"import {module}" for module in modules if module not in head.imports)
    if not added:
        return source
    return f"{source[: head.end]}\n{added}{source[head.end :]}" if head.end else f"{added}\n\n{source}"


def declarations(source: str) -> list[Declaration]:
    """The commands that begin at the left margin."""
    code = code_only(source)
    found = list(COMMAND.finditer(code))
    ends = [following.start() for following in found[1:]] + [len(code)]
    return [
        Declaration(this[1], this[2] or "", this.start(), this.start() + len(code[this.start() : end].rstrip()))
        for this, end in zip(found, ends, strict=False)
    ]


def proof_start(source: str, theorem: Declaration) -> int:
    """Where the statement ends: at its own `:=`, or at the first of its pattern-matching cases."""
    depth = bindings = 0
    has_cases = False
    for token in STATEMENT_TOKEN.finditer(code_only(source), theorem.start, theorem.end):
        text = token[0]
        if text in "([{⟨⦃":
            depth += 1
        elif text in ")]}⟩⦄":
            depth -= 1
        elif depth:
            continue
        elif text in ("match", "fun"):
            has_cases = has_cases or text == "match"
        elif text.startswith(("let", "have")):
            bindings += 1
        elif text == ":=" and bindings:
            bindings -= 1
        elif text == ":=" or not has_cases:
            return token.start()
    raise WorkError(f"{theorem.name} has no `:=`")


def open_theorems(source: str) -> list[Declaration]:
    code = code_only(source)
    return [each for each in declarations(source) if each.is_theorem and SORRY.search(code, each.start, each.end)]


def open_theorem(source: str) -> Declaration:
    """The goal of a goal file."""
    if not (found := open_theorems(source)):
        raise WorkError("there is no theorem that ends in `sorry`")
    return found[-1]


def refuse_added_code(goal: str, proof: str) -> None:
    """What a proof runs at build time would run for everyone who builds main, and could fail there."""
    maintainers = set(RUNS_CODE.findall(code_only(goal)))
    for word in RUNS_CODE.findall(code_only(proof)):
        if word not in maintainers:
            raise WorkError(f"a published proof may not run code when it is built, and `{word}` does")


def has_definitions(source: str) -> bool:
    """Whether the file declares names of its own besides theorems, which would clash on import."""
    harmless = ("import", "open", "set_option", "universe", "theorem", "lemma")
    return any(declaration.keyword not in harmless for declaration in declarations(source))
