"""A goal's life: choosing it, proving it, and storing what came of that. Start with `attempt.py`."""
