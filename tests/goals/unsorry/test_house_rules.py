import re

from tests.support.pulls import DOUBLE
from tests.support.swarm import (
    EASY,
    HOUSE_RULES,
    PROVES,
    easy,
    goal_files,
    theorem,
    writes,
)


async def test_a_breach_of_the_house_rules_goes_back_to_the_provider(swarm):
    breaches = {
        "the word `axiom`": theorem("double", EASY, 'have := "no axiom"; omega'),
        "no warnings": "def unused (x : Nat) := 1\n" + theorem("double", EASY, "omega"),
        "auto-bound": theorem("double", EASY, "/- set_option autoImplicit\n  true -/ omega"),
    }
    cases = "".join(f"{n}) {writes(proof)}\n;; " for n, proof in enumerate(breaches.values(), 1))
    swarm.push(HOUSE_RULES, DOUBLE, goal_files("cut-short", ": let x := 1; x = 1"), goal_files("lost", easy(1)))
    swarm.push({"backlog/lost.md": None})
    script = f'cat "$SHARED/prompt" >> "$SHARED/prompts"; case $(wc -l < "$SHARED/calls") in {cases} *) {PROVES}; esac'
    swarm.proves_with(script, attempts=4)
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        assert "the binding module" in (await daemon.ask("explain", subject="cut-short"))["reason"]
        assert "GB008" in (await daemon.ask("explain", subject="lost"))["reason"]
    feedback = re.findall(r"house rule: .*", (swarm.shared / "prompts").read_text())
    assert [words in line for words, line in zip(breaches, feedback, strict=True)] == [True] * 3
    assert swarm.status_of("double") == "proved"


async def test_comments_with_forbidden_words_are_left_out_and_others_stay(swarm):
    comments = "-- A doubling.\nopen Nat\n/-- We admit no sorry. -/\n"
    swarm.push(HOUSE_RULES, goal_files("double", header=comments))
    await swarm.until_idle()
    assert swarm.repo.read("library/Unsorry/Double.lean") == theorem(
        "double", EASY, "omega", "-- A doubling.\nopen Nat\n"
    )
