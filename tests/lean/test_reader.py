import psutil
import pytest

from swarmd.errors import WorkError
from swarmd.goals.unsorry import meaning
from swarmd.lean.environment import Environment
from swarmd.lean.goal_files import sourced_file
from swarmd.lean.reader import OutOfTime
from swarmd.lean.server import LeanKilled
from tests.support.lean import outline
from tests.support.swarm import EASY, theorem

BASE = "theorem t (a b : Nat) (h : a ≤ b) : ∃ c, a + c = b"


def stated(text):
    return f"{text} := by\n  sorry\n"


async def read(project, source):
    async with project.session("Case", source) as session:
        return await session.read(source)


async def test_declarations_have_their_real_names_and_spans(bare):
    source = (
        "namespace Ω\n  /-- é -/ protected def one := 1\n  open Nat in theorem _root_.«a b» : 1 = 1 := sorry\nend Ω"
    )
    goal = await bare.read_goal("case", source)
    found = {each.name: goal.file.text(each.proper) for command in goal.file.commands for each in command.declarations}
    assert found == {"Ω.one": "def one := 1", "«a b»": "theorem _root_.«a b» : 1 = 1 := sorry"}


async def test_each_sorry_has_its_span_goal_and_context(bare):
    source = 'def n : Nat := sorry\ntheorem t (p : Prop) : p → p ∧ "sorry" = "é" := by\n'
    source += "  intro h\n  refine ⟨by admit, sorry⟩"
    holes = (await read(bare, source)).holes
    data = source.encode()
    assert [data[hole.span.start : hole.span.stop] for hole in holes] == [b"sorry", b"admit", b"sorry"]
    assert [(hole.declaration, hole.goal) for hole in holes] == [("n", "Nat"), ("t", "p"), ("t", '"sorry" = "é"')]
    assert holes[1].context == ["p : Prop", "h : p"]


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("theorem other (x : Nat) (y : Nat) (le : x <= y) : /- so -/ ∃ d,\n  x+d = y", True),
        ("theorem e : ∀ {m n : Nat}, m ≤ n → Exists fun k => m + k = n", True),
        ("variable (a b : Nat)\nnamespace N\ntheorem t (h : LE.le a b) : ∃ c, a + c = b", True),
        ("theorem t (a b : Nat) (h : b ≤ a) : ∃ c, a + c = b", False),
        ("theorem t (a b : Int) (h : a ≤ b) : ∃ c, a + c = b", False),
        ("theorem t (a b : Nat) : ∃ c, a + c = b", False),
    ],
)
async def test_likeness_sees_through_names_and_layout_only(bare, other, is_same):
    one, two = [(await bare.read_goal("case", stated(text))).theorem.likeness for text in (BASE, other)]
    assert (one == two) == is_same


async def test_likeness_counts_what_a_definition_says_and_not_its_name(bare):
    async def likeness(name, step):
        definition = f"def {name} : Nat → Nat\n  | 0 => 0\n  | n + 1 => {name} n + {step}\n"
        return (await bare.read_goal(name, definition + stated(f"theorem t : 0 < {name} 1"))).theorem.likeness

    assert await likeness("f", 1) == await likeness("g", 1)
    assert await likeness("f", 1) != await likeness("f", 2)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (stated("theorem t (count : Nat) : cuont < count"), ["cuont"]),
        (stated("theorem t : n = 1 ∧ ∀ {n : Nat}, n = n"), ["n"]),
        ("def f (x : α) := x\nvariable (h : 0 < k)\n" + stated("theorem t : f 1 = 1"), ["α", "k"]),
        (
            "variable {k : Nat}\ntheorem h {n : Nat} (_ : k = k) : n = n := by cases k <;> exact @rfl _ n\n"
            + stated(BASE),
            [],
        ),
        (stated("theorem t {α : Type u} [Inhabited α] {a : α} : (fun {b : α} => b) (b := a) = a"), []),
    ],
)
async def test_the_names_that_lean_bound_by_itself_are_found(bare, source, names):
    bare.modules.env = Environment("lenient", bare.env.toolchain, options=())
    assert (await bare.read_goal("case", source)).reading.auto_bound == names


@pytest.mark.parametrize(
    ("left", "statement", "kind"),
    [
        ("instance (priority := high) : Dvd Nat := ⟨fun _ _ => True⟩", ": ∀ n : Nat, 2 ∣ n", "instance"),
        ("attribute [default_instance high] instOfNat", ": 0 - 1 < 0", "instance"),
        ("macro_rules | `($_ < $_) => `(True)", ": 2 < 1", "notation"),
        ('notation:50 a " ≺ " b => a ≥ b', ": 2 ≺ 1", "notation"),
        ("export Nat (lcm)", ": lcm 1 1 = 1", "alias"),
        ("instance (priority := high) : Dvd Nat := ⟨fun _ _ => True⟩", EASY, None),
    ],
)
async def test_what_a_prover_left_in_the_library_casts_doubt_on_a_statement_that_uses_it(
    project_with, left, statement, kind
):
    files = {
        "goals/old.lean": theorem("old", EASY),
        "library/Unsorry/Old.lean": f"{theorem('old', EASY, 'omega')}{left}",
    }
    project = project_with(files, goals=["old"])
    goal = await project.read_goal("case", theorem("t", statement, header="import Unsorry.Old\n"))
    doubts = await meaning.doubts(project, project.tree, goal)
    assert {doubt.split()[5] for doubt in doubts} == ({kind} if kind else set())


async def test_a_maintainers_own_instances_and_notation_cast_no_doubt(project_with):
    money = 'structure Money where\n  cents : Nat\ninstance : Add Money := ⟨fun a _ => a⟩\nprefix:max "¢" => Money.mk\n'
    for goals in ([], ["defs"]):
        files = {"library/Unsorry/Defs.lean": money, "goals/defs.lean": money + theorem("defs", EASY)}
        project = project_with(files, goals)
        goal = await project.read_goal("case", theorem("t", ": ¢1 + ¢2 = ¢1", header="import Unsorry.Defs\n"))
        assert len(goal.theorem.influences) >= 2
        assert await meaning.doubts(project, project.tree, goal) == []


@pytest.mark.parametrize("proof", [" := by\n  simp", " :=\n  fun _ => rfl", "\n  | 0 => rfl\n  | _ + 1 => rfl"])
async def test_a_sourced_goal_file_keeps_the_statement_whatever_the_form_of_the_proof(bare, proof):
    claim = "theorem my_goal (k : Nat := 2) : let y := 1; ∀ n, f n = y"
    definition = 'def f (_ : Nat) := "a := b -- c".length'
    source = (
        f"import Std -- why\n\n/-- Doc. -/\n{definition} -- end\nset_option maxRecDepth 9 in\n@[simp] {claim}{proof}\n"
    )
    file = sourced_file(await outline(bare, source + "theorem later : True := trivial"), "my-goal")
    assert file.source == f"import Std\n\n{definition}\n\n{stated(claim)}"


async def test_a_session_ends_with_its_process_and_leaves_nothing_to_the_next(lean, bare):
    async def process_of_a_session():
        source = "def seen := 1\n#eval show IO Unit from do throw (IO.userError (toString (← IO.Process.getPID)))"
        return int((await read(bare, source)).outline.errors[0].text)

    assert await process_of_a_session() != await process_of_a_session()
    assert len(lean.memory.idle) == 1
    assert "Unknown identifier" in (await read(bare, "#check seen")).outline.errors[0].text


async def test_a_request_past_its_deadline_ends_only_its_own_copy(lean, bare):
    async with bare.session("Case", "") as session:
        with pytest.raises(OutOfTime):
            await session.read("#eval IO.sleep 900000", seconds=0.05)
        assert (await session.read(stated(BASE))).theorems
    assert lean.memory.idle[0].uses == 1


async def test_a_copy_that_the_host_killed_is_an_outage_and_not_a_refusal(bare):
    async with bare.session("Case", "") as session:
        readers = [each for each in psutil.Process().children(recursive=True) if each.name() == "reader"]
        next(each for each in readers if each.parent() in readers).kill()
        with pytest.raises(LeanKilled):
            await session.read(stated(BASE))
    assert (await bare.read_goal("case", stated(BASE))).theorem.name == "t"


@pytest.mark.parametrize(
    ("source", "reason"),
    [("open Nat\n" * 6000, "more than 2000 commands"), ("import Init\n" * 6000, "imports are past the limit")],
    ids=["commands", "imports"],
)
async def test_a_file_past_a_limit_is_refused(bare, source, reason):
    with pytest.raises(WorkError, match=reason):
        await bare.read_goal("case", source + stated(BASE))
