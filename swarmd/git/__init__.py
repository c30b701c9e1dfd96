"""The mirror of the origin, and commits made without a checkout."""
