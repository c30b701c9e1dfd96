"""How long to wait after failing several times in a row."""

import random


def backoff(failures: int, first: float, most: float) -> float:
    """Doubles from `first` up to `most`, less a random share so that hosts do not retry in step."""
    return min(most, first * 2.0 ** min(failures - 1, 32)) * (1 - 0.25 * random.random())
