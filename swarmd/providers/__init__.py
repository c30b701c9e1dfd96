"""Providers propose proofs, goals, reviews and repairs. Nothing they say is trusted."""
