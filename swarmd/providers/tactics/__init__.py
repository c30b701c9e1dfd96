"""Proofs, and judgements of triviality, that need no model."""

from swarmd.providers.tactics.provider import TacticsProvider

PROVIDER = TacticsProvider
