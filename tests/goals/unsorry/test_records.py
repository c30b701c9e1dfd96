from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.errors import WorkError
from swarmd.goals.changes import Provenance
from swarmd.goals.snapshot import Goal, Snapshot, Split, Status
from swarmd.goals.source import Claim
from swarmd.goals.unsorry import hygiene, new_records, records

NOW = 1782900000  # 2026-07-01T10:00:00Z
SHA, FOOTER = "ab" * 32, "⟦Ε⟧⟨δ≜0.60;τ≜◊⁺⟩\n"
BY = Provenance("20260701t100000123456z-0a1b2c3d", "solver-a", "box-1a2b", "claude", NOW, 95, 2, 1, "opus", "high")
RECORD = new_records.goal("toy", NOW, src="backlog/toy.md", difficulty=3, aff=-20)
GOAL = Goal("toy", "prove", Status.OPEN, "goals/toy.lean", aff=-20)


def test_records_are_written_in_the_swarms_exact_layouts():
    assert RECORD.decode() == (
        "𝔸5.1.goal.toy@2026-07-01\nγ≔unsorry.goal\n"
        "⟦Ω:Goal⟧{\n  id≜toy\n  phase≜prove\n  status≜open\n  difficulty≜3\n}\n"
        "⟦Σ:Source⟧{\n  src≜backlog/toy.md\n}\n⟦Γ:Deps⟧{\n  deps≜⟨⟩\n}\n"
        "⟦Λ:Artifact⟧{\n  lean≜goals/toy.lean\n  sha≜∅\n  aff≜-20\n}\n" + FOOTER
    )
    assert new_records.claim("toy", "box-1a2b", NOW, 7200).decode() == (
        "𝔸5.1.claim.toy.box-1a2b@2026-07-01\nγ≔unsorry.claim\n⟦Ω:Claim⟧{goal≜toy; agent≜box-1a2b}\n"
        "⟦Σ:Times⟧{ts≜2026-07-01T10:00:00Z; ttl≜7200}\n⟦Γ:Expiry⟧{now>ts+ttl⇒expired}\n"
        "⟦Λ:Release⟧{release≜λ_.rm(self)}\n" + FOOTER
    )
    assert new_records.index_entry("toy", "goals/toy.lean", SHA, "toy_sum", BY).decode() == (
        f"𝔸5.1.lemma.{SHA[:12]}@2026-07-01\nγ≔unsorry.lemma.index\n⟦Ω:Lemma⟧{{sha≜{SHA}; goal≜toy; name≜toy_sum}}\n"
        "⟦Σ:Source⟧{src≜goals/toy.lean}\n⟦Γ:Tags⟧{tags≜⟨⟩}\n⟦Λ:Meta⟧{use≜0; aff≜0}\n"
        "⟦Π:Provenance⟧{solver≜solver-a; agent≜box-1a2b; provider≜claude; model≜opus; effort≜high; attempts≜2; "
        "solve_s≜95}\n" + FOOTER
    )
    assert new_records.run("toy", "failed", BY, error='error: {a;b} "linarith"\n failed').decode() == (
        f"𝔸5.1.run.toy.box-1a2b.{BY.run_id}@2026-07-01\nγ≔unsorry.proof.run\n"
        f"⟦Ω:Run⟧{{id≜{BY.run_id}; goal≜toy; agent≜box-1a2b; outcome≜failed}}\n"
        "⟦Π:Provenance⟧{solver≜solver-a; provider≜claude; model≜opus; effort≜high}\n⟦Γ:Goal⟧{goal≜toy}\n"
        "⟦Λ:Metrics⟧{attempts≜2; solve_s≜95; ended≜2026-07-01T10:00:00Z; lessons≜1}\n⟦Σ:Artifact⟧{sha≜∅}\n"
        "⟦Δ:Lesson⟧{sig≜error: ab linarith failed}\n" + FOOTER
    )
    assert new_records.decomposition("toy", "box", NOW, [("toy-s1", SHA), ("toy-s2", SHA)]).decode() == (
        "𝔸5.1.decomp.toy.box@2026-07-01\nγ≔unsorry.decomposition\n⟦Ω:Decomp⟧{parent≜toy; agent≜box}\n"
        f"⟦Σ:Subs⟧{{\n  sub₁≜⟨id≜toy-s1,sha≜{SHA}⟩\n  sub₂≜⟨id≜toy-s2,sha≜{SHA}⟩\n}}\n"
        "⟦Γ:Edges⟧{\n  Post(sub₁)⊆Pre(parent); Post(sub₂)⊆Pre(parent)\n}\n"
        "⟦Λ:Requeue⟧{∀s∈subs:goal(s)≫status≔open}\n" + FOOTER
    )


def test_what_is_written_reads_back():
    assert records.parse_claim(new_records.claim("toy", "box", NOW, 600)) == Claim("toy", "box", NOW + 600)
    assert records.parse_index(new_records.index_entry("toy", "x", SHA, "t", BY)) == "toy"
    assert records.parse_split(new_records.decomposition("toy", "b", NOW, [("toy-s1", SHA)])) == Split(
        "toy", ("toy-s1",)
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        lambda text: text.replace("≜", " ≜ ").replace("  ", "\t").rstrip(),
        lambda text: text.replace("⟦Ω", "once status≜proved\n⟦Ω"),
        lambda text: text.replace("deps≜", "status≜blocked; extra≜1; deps≜"),
    ],
)
def test_a_record_as_people_save_it_reads_and_edits_like_a_clean_one(saved):
    data = saved(RECORD.decode()).encode()
    assert records.parse_goal(data, "toy") == GOAL
    edited = records.with_fields(data, status="proved", aff=-19)
    assert records.parse_goal(edited, "toy") == GOAL._replace(status=Status.PROVED, aff=-19)


def test_an_edit_changes_only_its_lines_and_puts_a_new_affinity_after_the_hash():
    before = new_records.goal("toy", NOW, src="x", difficulty=1, depth=2)
    assert records.with_fields(before, aff=1) == before.replace("∅\n".encode(), "∅\n  aff≜1\n".encode())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("status≜open", "status≜opne", "unknown status 'opne'"),
        ("id≜toy", "id≜other", "differs from the file's name"),
        ("phase≜prove", "", "unknown phase"),
        ("deps≜⟨⟩", "deps≜a,b", "not a vector"),
        ("unsorry.goal", "unsorry.claim", "γ≔unsorry.goal is missing"),
        ("5.1.goal", "5.1.claim", "not a goal header"),
        ("⟦Ε⟧", "⟦E⟧", "footer is missing"),
        ("sha≜∅", "x" * 600_000, "past the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_record_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(WorkError, match=cause):
        records.parse_goal(RECORD.decode().replace(old, new).encode(), "toy")


def test_a_garbled_affinity_counts_as_zero():
    assert records.parse_goal(RECORD.replace(b"-20", b"low"), "toy").aff == 0


@given(
    st.integers(0, len(RECORD)),
    st.integers(0, 60),
    st.binary(max_size=9) | st.text("⟦⟧{};≜\n ", max_size=9).map(str.encode),
)
def test_any_damage_gives_a_goal_that_can_be_edited_or_a_clear_error(start, length, junk):
    data = RECORD[:start] + junk + RECORD[start + length :]
    try:
        goal = records.parse_goal(data, "toy")
    except WorkError:
        return
    edited = records.with_fields(data, status="blocked", aff=3)
    assert records.parse_goal(edited, "toy") == goal._replace(status=Status.BLOCKED, aff=3)


@given(st.text(), st.text())
def test_no_error_text_or_model_name_can_break_a_run_record(error, model):
    by = replace(BY, model=model)
    data = new_records.run("toy", "failed", by, error=error)
    fields = records.fields(data, "run")
    assert fields["outcome"] == "failed"
    assert fields["sha"] == "∅"
    assert fields["effort"] == "high"
    assert fields.get("sig", "") == new_records.lesson_from(error)
    assert list(hygiene.violations({new_records.run_path("toy", by): data}, Snapshot(), set())) == []


def test_lessons_are_the_three_newest_distinct_ones():
    runs = [new_records.run("toy", "failed", replace(BY, ended=NOW + n), error=text) for n, text in enumerate("abcdd")]
    assert records.lessons([b"junk", *runs]) == ["d", "c", "b"]


def test_hygiene_names_each_breach_in_the_changed_files():
    record = records.with_fields(RECORD, difficulty="hard", deps="⟨ghost⟩", src='"' + "prose" * 40 + '"')
    found = hygiene.violations({"goals/toy.aisp": record}, Snapshot(), {"goals/toy.lean"})
    assert sorted(line[:5] for line in found) == ["GB003", "GB007", "GB008", "GB009"]


def test_a_lesson_keeps_the_error_and_drops_the_hosts_paths():
    error = "PATH=x:/home/alice/lib file:///home/alice/q.py (/srv/a/B.lean:1) see https://lean-lang.org/doc/x n/2"
    assert new_records.lesson_from(error) == "PATH=x:lib q.py (B.lean:1) see https://lean-lang.org/doc/x n/2"
