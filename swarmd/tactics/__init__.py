"""Proofs, refutations and judgements of triviality that need no model."""
