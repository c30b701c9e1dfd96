"""The line in which pull requests that are ready wait to merge. It is in the store, so a fleet has one.

Only the first is brought up to date, tested and merged, so each is tested against the main that it lands on. One that
has to wait for anything but its turn, or for its checks during that turn, leaves the line. A turn is limited in time,
so checks that never end hold nobody up for good.

All pull requests that swarmd merges are based on the default branch, so there is one line.
"""

from dataclasses import dataclass

from swarmd.maintenance import job_queue
from swarmd.maintenance.item_records import LOCK
from swarmd.store.database import Transaction
from swarmd.store.notes import Notes


@dataclass(frozen=True)
class Line:
    numbers: tuple[int, ...] = ()
    since: float = 0  # when the first one's turn began


lines = Notes("merge line", Line)


def place_of(tx: Transaction, number: int) -> int | None:
    """How many are ahead of it, or None if it is not in line."""
    numbers = _line(tx).numbers
    return numbers.index(number) if number in numbers else None


def join(tx: Transaction, number: int, turn_seconds: float) -> int:
    """Joins the line, or stays in it. Ends another's turn that is over. Returns how many are ahead."""
    tx.lock(LOCK)
    line = _line(tx)
    numbers = line.numbers if number in line.numbers else (*line.numbers, number)
    if line.numbers and line.numbers[0] != number and tx.now - line.since > turn_seconds:
        numbers = numbers[1:]
    _change(tx, line, numbers)
    return numbers.index(number)


def leave(tx: Transaction, number: int) -> None:
    tx.lock(LOCK)
    line = _line(tx)
    _change(tx, line, tuple(other for other in line.numbers if other != number))


def renew_turn(tx: Transaction, number: int) -> bool:
    """Gives the first a whole turn again, so that it cannot end during its merge. False for any other."""
    tx.lock(LOCK)
    line = _line(tx)
    if line.numbers[:1] != (number,):
        return False
    lines.put(tx, "line", Line(line.numbers, tx.now))
    return True


def _line(tx: Transaction) -> Line:
    return lines.get(tx, "line") or Line()


def _change(tx: Transaction, old: Line, numbers: tuple[int, ...]) -> None:
    if numbers == old.numbers:
        return
    is_same_turn = numbers[:1] == old.numbers[:1]
    lines.put(tx, "line", Line(numbers, old.since if is_same_turn else tx.now))
    if numbers and old.numbers and not is_same_turn:
        job_queue.wake(tx, numbers[0])
        tx.announce()
