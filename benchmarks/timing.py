import inspect
import statistics
import subprocess
import time


async def medians(*actions, runs=9):
    """Seconds for each action. They take turns, so that a busy moment slows them alike."""
    seconds = [[] for _ in actions]
    for _ in range(runs):
        for action, taken in zip(actions, seconds, strict=True):
            start = time.perf_counter()
            if inspect.isawaitable(result := action()):
                await result
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in seconds]


def quietly(*argv, **options):
    result = subprocess.run(argv, capture_output=True, **options)
    assert result.returncode == 0, (argv, result.stdout[-2000:], result.stderr[-2000:])
    return result.stdout


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"
