"""New records, laid out exactly as the swarm's other tools expect, since they edit and search them as text."""

import re
from collections.abc import Mapping, Sequence

from swarmd.goals.changes import Provenance
from swarmd.goals.unsorry.records import NOTHING, TYPES
from swarmd.runtime.clock import stamp
from swarmd.runtime.secrets import for_publication

SOURCED_AFFINITY = -20
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def goal(id: str, now: float, *, src: str, difficulty: int, aff: int | None = None, depth: int | None = None) -> bytes:
    return _record(
        "goal",
        id,
        now,
        _tall("Ω:Goal", id=id, phase="prove", status="open", difficulty=difficulty),
        _tall("Σ:Source", src=src),
        _tall("Γ:Deps", deps="⟨⟩"),
        _tall("Λ:Artifact", lean=f"goals/{id}.lean", sha=NOTHING, aff=aff, depth=depth),
    )


def claim(goal: str, agent: str, now: float, ttl: int) -> bytes:
    return _record(
        "claim",
        f"{goal}.{agent}",
        now,
        _flat("Ω:Claim", goal=goal, agent=agent),
        _flat("Σ:Times", ts=stamp(now), ttl=ttl),
        "⟦Γ:Expiry⟧{now>ts+ttl⇒expired}",
        _flat("Λ:Release", release="λ_.rm(self)"),
    )


def index_entry(goal: str, lean: str, sha: str, name: str, by: Provenance) -> bytes:
    return _record(
        "lemma",
        sha[:12],
        by.ended,
        _flat("Ω:Lemma", sha=sha, goal=goal, name=name),
        _flat("Σ:Source", src=lean),
        _flat("Γ:Tags", tags="⟨⟩"),
        _flat("Λ:Meta", use=0, aff=0),
        _flat(
            "Π:Provenance",
            solver=by.solver,
            agent=by.agent,
            provider=by.provider,
            model=_token(by.model),
            effort=_token(by.effort),
            attempts=by.attempts,
            solve_s=by.seconds,
        ),
    )


def run_path(goal: str, by: Provenance) -> str:
    return f"proof-runs/{goal}.{by.agent}.{by.run_id}.aisp"


def run(goal: str, outcome: str, by: Provenance, *, sha: str = NOTHING, error: str = "") -> bytes:
    lesson = lesson_from(error)
    return _record(
        "run",
        f"{goal}.{by.agent}.{by.run_id}",
        by.ended,
        _flat("Ω:Run", id=by.run_id, goal=goal, agent=by.agent, outcome=outcome),
        _flat(
            "Π:Provenance",
            solver=by.solver,
            provider=by.provider,
            model=_token(by.model),
            effort=_token(by.effort),
        ),
        _flat("Γ:Goal", goal=goal),
        _flat("Λ:Metrics", attempts=by.attempts, solve_s=by.seconds, ended=stamp(by.ended), lessons=by.lessons),
        _flat("Σ:Artifact", sha=sha),
        *([_flat("Δ:Lesson", sig=lesson)] if lesson else []),
    )


def decomposition(parent: str, agent: str, now: float, subs: Sequence[tuple[str, str]]) -> bytes:
    """`subs` holds each sub-goal's id and statement hash."""
    labelled = {f"sub{n}".translate(SUBSCRIPTS): f"⟨id≜{id},sha≜{sha}⟩" for n, (id, sha) in enumerate(subs, 1)}
    return _record(
        "decomp",
        f"{parent}.{agent}",
        now,
        _flat("Ω:Decomp", parent=parent, agent=agent),
        _tall("Σ:Subs", **labelled),
        "⟦Γ:Edges⟧{\n  " + "; ".join(f"Post({label})⊆Pre(parent)" for label in labelled) + "\n}",
        "⟦Λ:Requeue⟧{∀s∈subs:goal(s)≫status≔open}",
    )


def backlog_entry(id: str, description: str, notes: Mapping[str, str]) -> bytes:
    names = ("Source", "Reference", "Absence", "Triviality", "Difficulty", "Decomposition sketch")
    bullets = (f"- **{name}:** {_prose(notes.get(name, ''))}".rstrip() for name in names)
    return f"# {id}\n\n{_prose(description)}\n\n{chr(10).join(bullets)}\n".encode()


def record_name(name: str) -> str:
    """A theorem's name for a record and a title. Between `«` and `»` a name can hold anything, and there it may not."""
    return re.sub(r"[^\w.'!?«» ]", "_", name[:200])


def lesson_from(error: str) -> str:
    return " ".join(re.sub(r'[{};≜⟦⟧⟨⟩"\x00-\x08\x0e-\x1f]', "", for_publication(error)).split())[:280].strip()


def _prose(text: str) -> str:
    """One line that Markdown shows as text: no tags and no images."""
    return re.sub(r"<(?=[A-Za-z/!])|!(?=\[)", r"\\\g<0>", " ".join(for_publication(text).split())[:2000])


def _token(text: str | None) -> str | None:
    return re.sub(r"[^A-Za-z0-9._:+/-]", "-", for_publication(text or "")).lstrip("._:+/-")[:100] or None


def _pairs(values: Mapping[str, object]) -> list[str]:
    return [f"{key}≜{value}" for key, value in values.items() if value is not None]


def _flat(label: str, /, **values: object) -> str:
    return f"⟦{label}⟧{{{'; '.join(_pairs(values))}}}"


def _tall(label: str, /, **values: object) -> str:
    return f"⟦{label}⟧{{\n" + "".join(f"  {pair}\n" for pair in _pairs(values)) + "}"


def _record(kind: str, name: str, now: float, *blocks: str) -> bytes:
    lines = (f"𝔸5.1.{kind}.{name}@{stamp(now)[:10]}", f"γ≔{TYPES[kind]}", *blocks, "⟦Ε⟧⟨δ≜0.60;τ≜◊⁺⟩", "")
    return "\n".join(lines).encode()
