from swarmd.pool.lean_text import header
from swarmd.providers.tactics.probes import trivial_by
from swarmd.providers.tactics.search import find_proof

RESULTS = {
    "two_pow_coprime": ("", "(n : Nat) : Nat.gcd (2 ^ n) 3 = 1", "Nat.Coprime.pow_left n (by decide)"),
    "unrelated": ("", ": 2 + 2 = 4", "rfl"),
    "clashing": ("def unit := 1", ": unit = 1", "rfl"),
}


async def test_a_proof_imports_only_the_lemmas_that_it_needs(library):
    pad, lemmas = library(**RESULTS)
    source = "def unit := 2\ntheorem wanted (a : Nat) : Nat.gcd (2 ^ a) 3 < 2 := by\n  sorry\n"
    proof = await find_proof(pad, source, lemmas, seconds=120)
    assert header(proof).imports == (lemmas[0].module,)
    await pad.verify(await pad.statement("wanted", source), proof)


async def test_a_restated_lemma_is_trivial_even_beside_a_module_that_cannot_be_imported(library):
    pad, lemmas = library(**RESULTS)
    source = "def unit := 2\ntheorem wanted (k : Nat) : Nat.gcd (2 ^ (k * k)) 3 = 1 := by\n  sorry\n"
    assert await trivial_by(pad, source, lemmas) == "the lemma two_pow_coprime"
