"""New goals: when they may be sourced, and which candidates become goals. Start with `cycle.py`."""
