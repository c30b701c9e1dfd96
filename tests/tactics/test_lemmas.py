import pytest

from swarmd.lean.header import header
from tests.support.swarm import goal_files, offers, theorem

COPRIME = "(n : Nat) : Nat.gcd (2 ^ n) 3 = 1"


def proved(goal_id, statement, proof, header="", helper=""):
    """The files of a goal that is proved. The daemon reads an index entry only to know that, so it is left out."""
    module = "".join(part.title() for part in goal_id.split("-"))
    files = goal_files(goal_id, statement, header=header, status="proved")
    return files | {f"library/Unsorry/{module}.lean": helper + theorem(goal_id, statement, proof, header)}


LIBRARY = (
    proved("two-pow-coprime", COPRIME, "exact Nat.Coprime.pow_left n (by decide)"),
    proved("unneeded", "(n : Nat) : Nat.gcd (2 ^ n) 1 < 3", "simp"),
    proved("clashing", "(n : Nat) : Nat.gcd (2 ^ n) 3 < 2 ∨ unit = 1", "exact .inr rfl", "def unit := 1\n"),
    proved("broken", "(n : Nat) : Nat.gcd (2 ^ n) 3 < 3", "no_such_tactic"),
)


@pytest.mark.long
async def test_a_proof_imports_only_the_lemmas_that_it_needs(swarm):
    swarm.push(*LIBRARY, goal_files("wanted", "(a : Nat) : Nat.gcd (2 ^ a) 3 < 2", header="def unit := 2\n"))
    swarm.configure(providers={"tactics": {"seconds": 12}})
    await swarm.until_idle()
    assert header(swarm.repo.read("library/Unsorry/Wanted.lean")).imports == ("Unsorry.TwoPowCoprime",)


async def test_a_restated_lemma_is_trivial_even_beside_modules_that_cannot_be_imported(swarm):
    proof = "exact Nat.Coprime.pow_left _ (by decide)"
    restated = theorem("wanted", "(k : Nat) : Nat.gcd (2 ^ (k * k)) 3 = 1", proof, "def unit := 2\n")
    swarm.push(*LIBRARY)
    swarm.sources_with(offers({"id": "wanted", "lean": restated}))
    [refusal] = swarm.cli("source", "--json").json["refused"]
    assert refusal["reason"] == "it is trivial: the lemma two_pow_coprime closes it"


async def test_of_two_older_proofs_with_one_public_helper_a_prompt_offers_only_one(swarm):
    aux = "theorem aux : True := trivial\n"
    older = [proved(f"older-{n}", f"(n : Nat) : n * n + {n} ≥ {n}", "omega", helper=aux) for n in (1, 2)]
    swarm.push(*older, goal_files("wanted", "(n : Nat) : n * n + 3 ≥ 3"))
    swarm.proves_with("exit 1", attempts=1, decompose=False)
    await swarm.until_idle()
    assert swarm.prompt.count("`import Unsorry.Older") == 1
