"""A stored change's way to main. Start with `states.py`."""
