"""Reviewing, repairing and merging other people's pull requests. Start with `states.py`."""
