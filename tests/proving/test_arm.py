import re
from dataclasses import replace
from unittest import mock

import pytest

from swarmd.errors import Outage
from swarmd.goals.changes import Provenance
from swarmd.goals.unsorry import new_records, records
from swarmd.goals.unsorry.statement import statement_hash
from swarmd.landing import outbox
from swarmd.lean.project import Project
from swarmd.lean.server import LeanKilled
from swarmd.store.runs import new_run_id
from tests.support.clock import FakeClock
from tests.support.swarm import (
    EASY,
    FAILS,
    FALSE,
    HOUSE_RULES,
    PROVES,
    WAITS,
    at_rest,
    easy,
    goal_files,
    next_problem,
    theorem,
    until,
    writes,
)


def changed_by_last_commit(swarm):
    return swarm.repo.git("show", "--name-only", "--format=", swarm.repo.fetch()).split()


async def test_a_proof_lands_as_one_commit_of_four_files_under_a_claim(swarm):
    swarm.push(goal_files("double"))
    status = await swarm.until_idle()

    agent, sha = status["agent"], statement_hash(theorem("double", EASY))
    record, module, index, run = changed_by_last_commit(swarm)
    assert record == "goals/double.aisp"
    assert module == "library/Unsorry/Double.lean"
    assert index == f"library/index/{sha}.aisp"
    assert re.fullmatch(rf"proof-runs/double\.{agent}\.\d{{8}}t\d{{12}}z-[0-9a-f]{{8}}\.aisp", run)
    assert f"  sha≜{sha}\n  aff≜1\n" in swarm.repo.read(record)
    assert "goal≜double;" in swarm.repo.read(index)
    assert swarm.log()[-1] == f"prove(double): double by {agent}"
    assert swarm.log("claims") == [f"claim: double {agent}", f"release: double {agent}"]
    assert status["pool"]["proved"] == 1
    assert status["arms"]["prove"]["state"] == "idle"


async def test_providers_are_tried_cheapest_first_and_no_further_than_needed(swarm):
    swarm.push(goal_files("double"))
    names = [swarm.script("cheap", FAILS), swarm.script("good", PROVES), swarm.script("dear", PROVES)]
    swarm.configure(prove={"providers": names, "attempts": 1})
    await swarm.until_idle()
    assert [call[0] for call in swarm.calls()] == ["cheap", "good"]
    assert swarm.goal("double").aff == 1


async def test_a_tactics_miss_is_local_and_is_not_run_again_until_the_goal_changes(swarm):
    tip = swarm.push(goal_files("wrong", FALSE))
    swarm.configure(providers={"tactics": {"seconds": 1}})
    status = await swarm.until_idle()
    assert "1 given up on (wrong: tactics could not prove it" in status["arms"]["prove"]["reason"]
    assert swarm.repo.fetch() == tip

    swarm.push({"README.md": "Unrelated.\n"})
    async with swarm.daemon(FakeClock(status["now"] + 10**7)) as daemon:
        await daemon.lifecycle.settled()
        runs = (await daemon.ask("runs", run=None, goal=None, limit=9))["runs"]
        assert [run for run in runs if run["started_at"] > status["now"]] == []

    swarm.push({"goals/wrong.lean": theorem("wrong", EASY)})
    await swarm.until_idle()
    assert swarm.status_of("wrong") == "proved"


async def test_a_refused_proof_goes_back_to_the_provider_with_leans_complaint(swarm):
    swarm.push(goal_files("double"))
    wrong = writes(theorem("double", EASY, "exact no_such_lemma"))
    swarm.proves_with(f'if grep -q "Unknown identifier" "$SHARED/prompt"; then {PROVES}; else {wrong}\nfi')
    await swarm.until_idle()
    assert "exact no_such_lemma" in swarm.prompt
    assert "attempts≜2" in swarm.repo.read(swarm.files("library/index")[0])


async def test_failure_demotes_backs_off_across_restarts_teaches_and_ends_in_giving_up(swarm):
    swarm.push(goal_files("hard"))
    attempt = writes(theorem("hard", EASY, f'fail "no luck in {swarm.folder}/notes.txt"'))
    swarm.proves_with(attempt, attempts=2, rounds=2, decompose=False)
    clock = FakeClock()
    status = await swarm.until_idle(clock)
    assert swarm.goal("hard").aff == -10
    assert len(swarm.calls()) == 2
    assert swarm.log()[-1] == f"affinity(hard): -10 after a failed prove attempt by {status['agent']}"
    run = records.fields(swarm.repo.read(swarm.files("proof-runs")[0]).encode(), "run")
    assert run["outcome"] == "failed"
    assert "no luck in notes.txt" in run["sig"]

    assert "backing off" in (await swarm.until_idle(clock))["arms"]["prove"]["reason"]
    assert len(swarm.calls()) == 2

    clock.advance(1801)
    await swarm.until_idle(clock)
    assert f"- {run['sig']}" in swarm.prompt
    clock.advance(10**7)
    async with swarm.daemon(clock) as daemon:
        await daemon.lifecycle.settled()
        assert (await daemon.ask("explain", subject="hard"))["state"] == "given up on"
        assert swarm.goal("hard").aff == -20
        assert len(swarm.calls()) == 4

        await daemon.ask("retry", goal="hard")
        await daemon.lifecycle.settled()
        assert len(swarm.calls()) == 6


async def test_a_goal_that_was_given_up_on_goes_to_a_new_provider_and_to_no_other(swarm):
    swarm.push(goal_files("hard"))
    swarm.proves_with(FAILS, attempts=1, rounds=1, decompose=False)
    clock = FakeClock()
    assert "given up on" in (await swarm.until_idle(clock))["arms"]["prove"]["reason"]
    swarm.proves_with(FAILS, provider={"silence_seconds": 77})
    swarm.configure(prove={"providers": ["prover", swarm.script("stronger", PROVES)]})
    clock.advance(1801)
    await swarm.until_idle(clock)
    assert [call[0] for call in swarm.calls()] == ["prover", "stronger"]
    assert swarm.status_of("hard") == "proved"


async def test_a_goal_that_was_given_up_on_goes_to_a_new_model(swarm):
    swarm.push(goal_files("hard"))
    clock = FakeClock()
    for model in ("small", "small", "large"):
        swarm.proves_with(FAILS, attempts=1, rounds=1, decompose=False, model=model)
        await swarm.until_idle(clock)
        clock.advance(1801)
    assert len(swarm.calls()) == 2


async def test_an_unavailable_provider_costs_the_goal_nothing_and_the_next_one_takes_over(swarm):
    swarm.push(goal_files("a", easy(1)), goal_files("b", easy(2)))
    swarm.configure(prove={"providers": [swarm.script("down", "exit 3"), swarm.script("up", PROVES)], "workers": 1})
    status = await swarm.until_idle()
    assert [call[0] for call in swarm.calls()] == ["down", "up", "up"]
    assert status["providers"]["down"]["state"] == "paused"
    assert [swarm.goal(id).aff for id in "ab"] == [1, 1]


async def test_with_every_provider_out_it_waits_and_then_resumes_unaided(swarm):
    tip = swarm.push(goal_files("double"))
    swarm.proves_with(f'[ -e "$SHARED/fixed" ] || exit 3; {PROVES}')
    clock = FakeClock()
    async with swarm.daemon(clock) as daemon:
        with pytest.raises(Outage, match="prover is paused"):
            await daemon.lifecycle.settled()
        assert swarm.repo.fetch() == tip
        assert swarm.claims() == []
        (swarm.shared / "fixed").touch()
        clock.advance(31)
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"])


async def test_a_proof_is_rebuilt_on_the_new_tip_when_main_moves(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(f"{WAITS}; {PROVES}")
    async with swarm.daemon(FakeClock()) as daemon:
        await swarm.arrival()
        swarm.push({"NEWS.md": "Moved.\n", "goals/double.aisp": goal_files("double", aff=7)["goals/double.aisp"]})
        swarm.release()
        await daemon.lifecycle.settled()
    assert swarm.repo.read("NEWS.md") == "Moved.\n"
    assert swarm.goal("double").aff == 8
    assert len(swarm.calls()) == 1


async def test_a_statement_changed_during_the_run_never_gets_the_old_proof(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(f'[ "$(wc -l < "$SHARED/calls")" = 1 ] || exit 1; {WAITS}; {PROVES}', attempts=1, decompose=False)
    async with swarm.daemon(FakeClock()) as daemon:
        await swarm.arrival()
        swarm.push({"goals/double.lean": theorem("double", FALSE)})
        swarm.release()
        await daemon.lifecycle.settled()
    assert swarm.status_of("double") == "open"
    assert swarm.files("library/index") == []


async def test_a_rejected_push_loses_no_proof_and_penalises_no_goal(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(PROVES)
    hook = swarm.repo.hook("update", '[ "$1" != refs/heads/main ] || { echo "main is closed today"; exit 1; }')
    async with swarm.daemon() as daemon:
        assert "main is closed today" in await next_problem(daemon)
        assert len(swarm.claims()) == 1  # or a rival would pay for the same goal
        hook.unlink()
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"])
    assert swarm.goal("double").aff == 1
    assert len(swarm.calls()) == 1
    assert swarm.claims() == []


async def test_a_live_claim_of_a_rival_is_respected_until_it_expires(swarm):
    clock = FakeClock()
    swarm.push(goal_files("double"))
    claim = new_records.claim("double", "rival", clock.now(), 600).decode()
    swarm.repo.push("claims", {"claims/double.rival.aisp": claim, "claims/junk.aisp": "junk"}, start=None)
    async with swarm.daemon(clock) as daemon:
        assert "rival has claimed it" in (await at_rest(daemon, "prove")).reason
        clock.advance(602)
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"])


async def test_a_rival_who_claims_first_or_at_the_same_moment_wins(swarms):
    for moment in ("before our push", "right after it"):
        swarm, clock = swarms(), FakeClock()
        swarm.proves_with(PROVES)
        rival = {"claims/double.rival.aisp": new_records.claim("double", "rival", clock.now(), 600).decode()}
        swarm.push(goal_files("double"))
        async with swarm.daemon(clock) as daemon:

            async def contested(*arguments, push=daemon.gateway.push, swarm=swarm, rival=rival, moment=moment):
                if moment == "before our push" and rival:
                    swarm.repo.push("claims", dict([rival.popitem()]), start=None)
                won = await push(*arguments)
                if rival:
                    swarm.repo.push("claims", dict([rival.popitem()]))
                return won

            daemon.gateway.push = contested
            assert "rival has claimed it" in (await at_rest(daemon, "prove")).reason
        assert swarm.calls() == []
        assert swarm.claims() == ["claims/double.rival.aisp"]


async def test_no_run_outlives_its_claim(swarm):
    swarm.push(goal_files("slow"))
    swarm.proves_with(f"{WAITS}; exit 1", claim_seconds=600, attempts=2, decompose=False)
    clock = FakeClock()
    async with swarm.daemon(clock) as daemon:
        for _ in range(2):
            await swarm.arrival()
            claim = records.parse_claim(swarm.repo.read(swarm.claims()[0], "claims").encode())
            assert claim.expires > clock.now() + 480  # the run's own limit, cut down from 1,800 s
            clock.advance(400)
            swarm.release()
        await daemon.lifecycle.settled()


@pytest.mark.parametrize("damage", [lambda text: text[:90], lambda text: text.replace("prove", "pr\udcffve")])
async def test_a_bad_record_is_named_and_set_aside_while_other_goals_go_on(swarm, damage):
    broken = goal_files("broken", easy(1))
    swarm.push(goal_files("double"), broken | {"goals/broken.aisp": damage(broken["goals/broken.aisp"])})
    status = await swarm.until_idle()
    assert [each["path"] for each in status["invalid"]] == ["goals/broken.aisp"]
    assert swarm.status_of("double") == "proved"


async def test_goals_that_no_proof_could_close_are_skipped_before_any_spending(swarm):
    same_hash = "theorem twin : secret = 1 := by\n  sorry\n"
    swarm.push(
        HOUSE_RULES,
        goal_files("broken", ": nonsense = 1"),
        goal_files("answer", ": solution = 1", header="def solution : Nat := sorry\n"),
        goal_files("fileless") | {"goals/fileless.lean": None},
        goal_files("twin-a") | {"goals/twin-a.lean": f"def secret := 1\n{same_hash}"},
        goal_files("twin-b") | {"goals/twin-b.lean": f"def secret := 0 + 1\n{same_hash}"},
    )
    swarm.proves_with(PROVES.replace("omega", "rfl"), workers=1)
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        reasons = {
            id: (await daemon.ask("explain", subject=id))["reason"] for id in ("broken", "answer", "fileless", "twin-b")
        }
        assert "4 skipped" in daemon.prove_arm.result.reason
    assert "does not compile" in reasons["broken"]
    assert "depends on `sorry`" in reasons["answer"]
    assert "is missing" in reasons["fileless"]
    assert "collides with that of twin-a" in reasons["twin-b"]
    assert swarm.calls() == [("prover", "prove", "twin-a")]


async def test_an_agent_that_fails_or_times_out_after_writing_a_sound_proof_still_gets_it_published(swarm):
    swarm.push(goal_files("crashes", easy(1)), goal_files("hangs", easy(2)))
    swarm.proves_with(f'{PROVES}; [ "$SWARMD_GOAL_ID" = hangs ] && read _ < "$SHARED/go"; exit 1', seconds=1.5)
    assert (await swarm.until_idle())["pool"]["proved"] == 2


async def test_a_proof_given_as_text_is_taken(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with("echo \"Here it is:\"; echo '```lean'; sed s/sorry/omega/ \"$SWARMD_GOAL_FILE\"; echo '```'")
    assert (await swarm.until_idle())["pool"]["proved"] == 1


async def test_a_long_proof_is_healthy_and_a_hung_worker_is_not(swarm):
    swarm.push(goal_files("slow"))
    swarm.proves_with(WAITS)
    clock = FakeClock()
    async with swarm.daemon(clock) as daemon:
        await swarm.arrival()
        await until(daemon, lambda: not any(arm.is_stepping for arm in daemon.supervisor.arms.values()))
        clock.advance(1700)
        status = await daemon.ask("status")
        assert status["healthy"]
        assert status["running"] == [
            {"lane": "prove", "subject": "slow", "stage": "prover is trying to prove it", "seconds": 1700}
        ]
        clock.advance(10**5)
        status = await daemon.ask("status")
        assert status["exit"] == 1
        assert status["arms"]["prove"]["state"] == "stuck"


@pytest.mark.parametrize(
    ("header", "complaint"),
    [
        ('def here := include_str "Double.lean"\n', "`include_str` runs code"),
        (f"import {'A' * 300}\n", "not a module name"),
    ],
    ids=["code", "long import"],
)
async def test_a_proof_that_might_not_build_elsewhere_is_the_providers_failure(swarm, header, complaint):
    swarm.push(goal_files("double"))
    swarm.proves_with(writes(theorem("double", EASY, "omega", header)), attempts=2, decompose=False)
    await swarm.until_idle()
    assert complaint in swarm.prompt
    assert swarm.goal("double").aff == -10


async def prove_twins_at_once(swarm, *other_files):
    twin = "theorem twin : secret = 1 := by\n  sorry\n"
    files = {"a": f"-- This is one.\ndef secret := 1\n{twin}", "b": f"def secret := 0 + 1\n{twin}"}
    swarm.push(*other_files, *(goal_files(id) | {f"goals/{id}.lean": lean} for id, lean in files.items()))
    swarm.proves_with(f"{WAITS}; {PROVES.replace('omega', 'rfl')}")
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        await swarm.arrival()
        swarm.release(2)
        await daemon.lifecycle.settled()
        return daemon.prove_arm.result.reason


async def test_two_goals_with_one_hash_each_get_an_index_entry(swarm):
    await prove_twins_at_once(swarm)
    entries = {path: records.fields(swarm.repo.read(path).encode(), "lemma") for path in swarm.files("library/index")}
    assert sorted(entry["goal"] for entry in entries.values()) == ["a", "b"]
    for path, entry in entries.items():
        assert path == f"library/index/{entry['sha']}.aisp"
        assert f"sha≜{entry['sha']}" in swarm.repo.read(f"goals/{entry['goal']}.aisp")


async def test_under_unsorrys_protocol_the_second_goal_with_a_hash_is_skipped(swarm):
    assert "collides with" in await prove_twins_at_once(swarm, HOUSE_RULES)
    assert len(swarm.calls()) == 2


async def test_an_unforeseen_failure_sets_its_goal_aside_and_the_arm_goes_on(swarm):
    async def statement(project, goal_id, *arguments):
        if goal_id.startswith("cursed"):
            raise RuntimeError("out of the blue")
        return await real(project, goal_id, *arguments)

    real = Project.statement
    swarm.push(*(goal_files(f"cursed-{n}", easy(n)) for n in range(4)), goal_files("double"))
    async with swarm.daemon() as daemon:
        with mock.patch.object(Project, "statement", statement):
            await daemon.lifecycle.settled()
        assert (await daemon.ask("status"))["healthy"]
        assert "out of the blue" in (await daemon.ask("explain", subject="cursed-1"))["reason"]
        assert swarm.status_of("double") == "proved"
        await daemon.ask("retry", goal="cursed-1")
        await daemon.lifecycle.settled()
    assert swarm.status_of("cursed-1") == "proved"


async def test_a_proof_that_an_earlier_release_stored_is_judged_by_todays_rules_before_it_is_published(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(FAILS)
    swarm.configure(prove={"enabled": False}, sourcing={"enabled": True})
    async with swarm.daemon() as daemon:
        snapshot = await daemon.view.fetch_main()
        problem = await daemon.source.load(snapshot.goals["double"], snapshot, await daemon.projects.open(snapshot))
        by = Provenance(new_run_id(0), "solver", "agent", "prover", 0)
        proof = await problem.proof(theorem("double", EASY, "omega", "theorem aux : True := trivial\n"), by)
        await daemon.store.run(outbox.add, replace(proof, rules=1))
    swarm.configure(prove={"enabled": True}, sourcing={"enabled": False})
    await swarm.until_idle()
    assert swarm.repo.read("library/Unsorry/Double.lean").startswith("private theorem aux")
    assert swarm.calls() == []


async def test_a_prompt_shows_the_imported_definitions_that_the_statement_reaches(swarm):
    double = "/-- Twice. -/\ndef double (n : Nat) := go n\nwhere go (k : Nat) := k + one * k"
    library = {
        "library/Unsorry/One.lean": "def one := 1\ndef unrelated := 2\n",
        "library/Unsorry/Defs.lean": f"import Unsorry.One\n{double}\n",
    }
    swarm.push(library, goal_files("twice", "(n : Nat) : double n = 2 * n", header="import Unsorry.Defs\n"))
    swarm.proves_with(FAILS, attempts=1, decompose=False)
    await swarm.until_idle()
    assert f"From `Unsorry.Defs`:\n\n```lean\n{double}\n```" in swarm.prompt
    assert "def one := 1\n```" in swarm.prompt
    assert swarm.prompt.count("go (k : Nat)") == 1
    assert "unrelated" not in swarm.prompt


async def test_a_stale_lock_on_the_origin_is_an_outage_that_backs_off_and_not_a_race(swarm):
    swarm.push(goal_files("double"))
    lock = swarm.folder / "origin.git" / "refs" / "heads" / "claims.lock"
    lock.touch()
    swarm.configure(repo={"poll_seconds": 5})
    clock, waits = FakeClock(), []
    async with swarm.daemon(clock) as daemon:
        for _ in range(3):
            with pytest.raises(Outage, match=r"claims\.lock"):
                await daemon.lifecycle.settled()
            waits.append(daemon.prove_arm.outage().until - clock.now())
            clock.advance(3 * waits[-1])
            await until(daemon, lambda: daemon.prove_arm.working)
    assert waits[2] > 2 * waits[0]


async def test_a_blocked_goal_that_is_already_indexed_is_left_alone(swarm):
    by = Provenance(new_run_id(0), "solver", "agent", "tactics", 0)
    index = {
        f"library/index/{id}.aisp": new_records.index_entry(id, "x", "0" * 64, id, by).decode() for id in ("a", "a-s1")
    }
    split = {"decompositions/a.agent.aisp": new_records.decomposition("a", "agent", 0, [("a-s1", "0" * 64)]).decode()}
    tip = swarm.push(goal_files("a", status="blocked"), index, split)
    assert (await swarm.until_idle())["arms"]["prove"]["state"] == "idle"
    assert swarm.repo.fetch() == tip


async def test_a_failure_for_want_of_a_listed_variable_is_not_the_goals(swarm):
    tip = swarm.push(goal_files("double"))
    swarm.proves_with(FAILS, provider={"env": ["UNSET_KEY"]})
    with pytest.raises(Outage, match="UNSET_KEY is not set"):
        await swarm.until_idle()
    assert swarm.repo.fetch() == tip


async def test_translate_goals_are_counted_and_left_to_others(swarm):
    swarm.push(goal_files("words", phase="translate"))
    status = await swarm.until_idle(FakeClock())
    assert status["pool"]["open"] == 1
    assert "1 left to translators" in status["arms"]["prove"]["reason"]


async def test_a_proof_is_dropped_at_the_third_kill_of_lean_and_other_outages_do_not_count(swarm):
    async def verify(project, *arguments):
        if troubles:
            paid.append(len(swarm.calls()))
            raise troubles.pop(0)
        return await real(project, *arguments)

    swarm.push(goal_files("double"))
    swarm.proves_with(PROVES)
    swarm.configure(repo={"poll_seconds": 0.01})
    real, paid, troubles = Project.verify, [], [Outage("away"), Outage("away"), *[LeanKilled("killed")] * 3]
    with mock.patch.object(Project, "verify", verify):
        async with swarm.daemon() as daemon:
            await until(daemon, lambda: daemon.view.snapshot.counts["proved"])
    assert paid == [1] * 5
    assert len(swarm.calls()) == 2
