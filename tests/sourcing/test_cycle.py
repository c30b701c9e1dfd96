"""What one cycle asks for, and what it admits."""

import json

from swarmd.store.spool import Proposal, Spool
from tests.support.swarm import (
    FALSE,
    candidate,
    easy,
    goal_files,
    offers,
    theorem,
)


async def test_the_prompt_draws_on_the_themes_notes_and_stays_bounded_in_a_large_pool(sourcer):
    record = goal_files("old-0", status="archived")["goals/old-0.aisp"]
    old = {f"goals/old-{n}.aisp": record.replace("old-0", f"old-{n}") for n in range(5000)}
    sourcer.push(old, {"backlog/candidates/trees.md": "Think of forests.\n"})
    await sourcer.until_idle()
    assert all(words in sourcer.prompt for words in ("Think of forests.", "5000 goals", "`difficulty`", "`reference`"))
    assert len(sourcer.prompt) < 10_000


async def test_code_admits_each_candidate(swarm):
    general = "(a b : Nat) : (a + b) * (a + b) = a * a + 2 * (a * b) + b * b"
    swarm.push(goal_files("square", general))
    good, lean = candidate(3), candidate(4)["lean"]
    renamed = theorem("square-again", "(x y : Nat) :\n  (x + y) * (x + y) = x*x + 2 * (x * y) + y * y", "grind")
    special = theorem("special", "(a : Nat) : (a + 7) * (a + 7) = a * a + 2 * (a * 7) + 7 * 7", "grind")
    refusals = {
        "Bad_Id": (lean, "lower-case letters"),
        "square": (lean, "the id square is taken"),
        "square-again": (renamed, "square-again is a duplicate of square"),
        "twin": (good["lean"].replace("times3", "thrice").replace("times_3", "twin"), "twin is a duplicate of times-3"),
        "ill-typed": (theorem("ill-typed", ": 1 = true", "rfl"), "does not compile"),
        "too-easy": (theorem("too-easy", easy(5), "omega"), "it is trivial: omega"),
        "known": (
            theorem("known", "(a b : Nat) : Nat.gcd a b = Nat.gcd b a", "exact Nat.gcd_comm a b"),
            "Nat.gcd_comm",
        ),
        "special": (special, "it is trivial: the lemma square"),
        "unproved": (theorem("unproved", FALSE), "its proof is refused: `unproved` depends on `sorry`"),
        "shadowed": (
            f"macro_rules | `($a < $b) => `(True)\n{theorem('shadowed', FALSE, 'trivial')}",
            "`macro_rules` is not",
        ),
        "smuggler": (lean.replace("\n\n", '\n  macro "x" : term => `(1)\n\n'), "`macro` is not allowed"),
        "typed": (f"inductive Box | empty\n{lean}", "a new inductive type is not allowed"),
        "local": (f"local instance : Inhabited Nat := ⟨7⟩\n{lean}", "no instance"),
        "holed": (f"def later : Nat := sorry\n{lean}", "one of its definitions has a `sorry`"),
        "trailing": (f"{lean}#eval 1\n", "its proof is refused: line 7: `#eval` is not allowed"),
    }
    helped = good | {"lean": "-- A remark.\nprivate theorem helper : True := trivial\n" + good["lean"]}
    bad = [{"id": id, "lean": text} for id, (text, _) in refusals.items()]
    await swarm.until_idle()
    swarm.configure(prove={"enabled": False})
    swarm.sources_with(offers(helped, "not json", *bad))
    report = swarm.cli("source", "--json").json
    reasons = {each["id"]: each["reason"] for each in report["refused"]}
    assert report["added"] == ["times-3"]
    assert {id: words for id, (_, words) in refusals.items() if words not in reasons[id]} == {}, reasons
    assert "not a goal" in reasons["candidates.jsonl:2"]
    assert "helper" not in swarm.repo.read("goals/times-3.lean")


async def test_no_goal_is_sourced_on_an_instance_that_another_prover_left_in_the_library(swarm):
    planted = "instance (priority := high) : Dvd Nat := ⟨fun _ _ => True⟩\n" + theorem("old", easy(1), "omega")
    swarm.push(goal_files("old", easy(1), status="proved"), {"library/Unsorry/Old.lean": planted})
    all_even = theorem("all-even", ": ∀ n : Nat, 2 ∣ n", "exact fun _ => trivial", "import Unsorry.Old\n")
    swarm.sources_with(offers({"id": "all-even", "lean": all_even}))
    [refusal] = swarm.cli("source", "--json").json["refused"]
    assert "which a prover left in `Unsorry.Old`" in refusal["reason"]


async def test_a_maintainers_candidate_may_declare_a_type(swarm):
    tree = "inductive Tree | leaf | node (left right : Tree) deriving Repr\n"
    tree += "def Tree.size : Tree → Nat\n  | .leaf => 1\n  | .node a b => a.size + b.size + 1\n"
    odd = theorem("odd-size", "(t : Tree) : t.size % 2 = 1", header=tree)
    swarm.push(goal_files("done", status="archived"), {"backlog/candidates/trees/OddSize.lean": odd})
    swarm.configure(sourcing={"enabled": True})
    await swarm.until_idle()
    assert swarm.status_of("odd-size") == "proved"


async def test_a_cycle_is_bounded_in_goals_and_in_time(sourcer):
    sourcer.sources_with(f'{offers(candidate(3), candidate(4))}\nread _ < "$SHARED/go"', max_goals=1, seconds=0.5)
    assert (await sourcer.until_idle())["pool"]["open"] == 1


async def test_the_backlog_is_offered_a_theme_at_a_time_and_each_file_once(swarm):
    on_their_word = candidate(4)["lean"].split(":= by")[0] + ":= by\n  sorry\n"
    files = {"a/deep/times-3.lean": candidate(3)["lean"], "b/times_4.lean": on_their_word.replace("\n", "\r\n")}
    files |= {"b/too-easy.lean": theorem("too-easy", easy(1)), "b/binary.lean": "\udcff"}
    swarm.push({f"backlog/candidates/{path}": text for path, text in files.items()})
    swarm.configure(sourcing={"enabled": True})
    status = await swarm.until_idle()
    cycles = [subject.split(" by ")[0] for subject in swarm.log() if subject.startswith("chore(sourcing)")]
    assert cycles == ["chore(sourcing): add 1 goal(s) on a", "chore(sourcing): add 1 goal(s) on b"]
    assert status["pool"]["proved"] == 2
    assert status["arms"]["source"]["reason"] == "the backlog has no new candidates"
    before = swarm.refs()
    await swarm.until_idle()
    assert swarm.refs() == before


async def test_half_a_character_in_a_description_holds_nothing_up(sourcer):
    sourcer.sources_with(offers(candidate(3) | {"description": "Half \ud800 <img src=x>"}))
    await sourcer.until_idle()
    assert "Half ? \\<img src=x>" in sourcer.repo.read("backlog/times-3.md")


async def test_a_models_unproved_candidate_is_refused_even_after_a_switch_to_the_backlog(sourcer):
    unproved = candidate(3) | {"lean": candidate(3)["lean"].partition("induction")[0] + "sorry\n"}
    await Spool(sourcer.state / "spool").put("source", "sourcing", Proposal("run", "sourcer", json.dumps(unproved)))
    sourcer.configure(sourcing={"provider": "backlog"})
    [refusal] = sourcer.cli("source", "--json").json["refused"]
    assert "its proof is refused" in refusal["reason"]
