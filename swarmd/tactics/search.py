"""A best-first search over goals: what a step leaves meets every method again.

A goal is proved by a closer, or by a step all of whose goals are proved. Those are taken one at a time, so no effort
goes to the second while the first is open. `moves.py` says how the next move is chosen.
"""

import contextlib
import heapq
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import anyio

from swarmd.tactics import evaluation, proof_text
from swarmd.tactics.computing import computed_moves, passing_over_faults
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods import METHODS
from swarmd.tactics.moves import MOST_COST, Move, closer
from swarmd.tactics.trials import State, Trial, Trials, Unusable

SUGGESTION = re.compile(r"Try (?:this|these):\s*(?:\[apply\])?(.*?)(?=\[apply\]|$)", re.DOTALL)
OPERATORS_RANK = 2.5  # of the operator's own scripts
WAIT_AFTER_SAFE_STEP = 3  # added to the cost of the other moves on its goal
COST_OF_DEPTH = 0.05  # so that no chain of safe steps is endless
COST_OF_MEETING_AGAIN = 2  # a goal that is still open where another step has led to it
SECOND_CHANCE = 4  # added to the cost of a move that was cut short
COST_OF_SLOWNESS = 1.5  # added to a script on every goal, each time that it has been slow to fail on one
MAX_DEPTH = 25
MAX_SUBGOALS = 64


@dataclass(frozen=True)
class Computation:
    """A method whose moves are not known until it has been run."""

    name: str
    rank: float


@dataclass(eq=False)
class Node:
    state: State
    cost: float
    parent: Reduction | None = None
    goal: OpenGoal | None = None
    wait: float = 0
    is_proved: bool = False
    tried: set[str] = field(default_factory=set)
    cut_short: set[str] = field(default_factory=set)
    reductions: set[tuple[str, ...]] = field(default_factory=set)  # by the keys of their goals

    def lineage(self) -> list[Node]:
        """This goal and those that it serves."""
        return [self, *(self.parent.node.lineage() if self.parent else [])]


@dataclass(eq=False)
class Reduction:
    """A step that has worked, and the proofs so far of the goals that it left."""

    node: Node
    move: Move
    goals: Sequence[State]  # in Lean's order
    proofs: dict[State, str] = field(default_factory=dict)

    @property
    def next_goal(self) -> State | None:
        """A claim comes before what rests on it."""
        unproved = (goal for goal in self.goals if goal not in self.proofs)
        return min(unproved, key=lambda goal: not goal.tag.startswith("gap"), default=None)


@dataclass
class Search:
    trials: Trials
    patience: float  # seconds for one move
    scripts: Sequence[str] = ()  # the operator's
    note: Callable[[str], None] = lambda _line: None  # takes the transcript
    lemmas: set[str] = field(default_factory=set)  # that proofs have used
    _proofs: dict[str, str | None] = field(default_factory=dict)  # by the key of each goal that has been met
    _slow: Counter[str] = field(default_factory=Counter)  # by script
    _queue: list[tuple[float, int, int, Node, Move | Computation]] = field(default_factory=list)
    _order: Iterator[int] = field(default_factory=itertools.count)

    async def start(self, root: State, first: Iterable[Move] = ()) -> None:
        """Begins a search for a proof of this state. `first` are moves that only the caller knows of."""
        await self._open(Node(root, cost=0), first)

    async def run(self, most_cost: float = MOST_COST, keeping: float = 0) -> str | None:
        """Goes on until it has a proof, or only dearer moves or `keeping` seconds are left. It can be run again."""
        with contextlib.suppress(Unusable):
            while self._queue and self._queue[0][0] <= most_cost and self.trials.budget.seconds > keeping:
                cost, _, _, node, move = heapq.heappop(self._queue)
                if any(each.is_proved for each in node.lineage()):
                    continue
                if cost < self._cost(node, move):  # it has become dearer since
                    self._add(node, [move])
                elif isinstance(move, Computation):
                    await self._compute(node, move)
                elif proof := await self._try(node, move):
                    return proof
        return None

    async def close(self, state: State, script: str) -> str | None:
        """Tries just this script, and gives it as it is to be published if it proves the state."""
        return await self._try(Node(state, cost=0), closer(script, 0))

    async def _open(self, node: Node, first: Iterable[Move]) -> None:
        goal = node.goal = OpenGoal(await self.trials.view(node.state))
        if any(each.goal and each.goal.text == goal.text for each in node.lineage()[1:]):
            return None  # the step has changed only what is not shown
        self._note(node, f"⊢ {goal.target.text}")
        with self.trials.budget.spending():
            values, moves = await anyio.to_thread.run_sync(_look_at, goal, node)
        if values is not None:
            at = ", ".join(f"{name} = {value}" for name, value in values.items())
            return self._note(node, f"given up: it is false{f' at {at}' if at else ''}")
        return self._add(node, [*first, *(closer(script, OPERATORS_RANK) for script in self.scripts), *moves])

    def _add(self, node: Node, moves: Iterable[Move | Computation]) -> None:
        depth = len(node.lineage())
        for move in moves:
            heapq.heappush(self._queue, (self._cost(node, move), -depth, next(self._order), node, move))

    def _cost(self, node: Node, move: Move | Computation) -> float:
        slowness = self._slow[move.script] if isinstance(move, Move) and move.script not in node.tried else 0
        return node.cost + node.wait + move.rank + COST_OF_SLOWNESS * slowness

    async def _compute(self, node: Node, computation: Computation) -> None:
        assert node.goal
        before = self.trials.budget.seconds
        with self.trials.budget.spending():
            moves = await computed_moves(computation.name, node.goal, min(self.patience, self.trials.budget.seconds))
        found = "cut short" if moves is None else f"computed {len(moves)}"
        self._note(node, f"{found} in {before - self.trials.budget.seconds:.2f} s: the method `{computation.name}`")
        self._add(node, _adopted(moves or (), computation.name, node))

    async def _try(self, node: Node, move: Move) -> str | None:
        """Tries a move, and gives the whole proof if that completes it."""
        is_second_chance = move.script in node.cut_short and move.rank >= SECOND_CHANCE
        if move.script in node.tried and not is_second_chance:
            return None
        node.tried.add(move.script)
        node.cut_short.discard(move.script)
        before = self.trials.budget.seconds
        patience = 3 * self.patience if is_second_chance else self.patience
        trial = await self.trials.attempt(node.state, move.script, patience, move.is_step)
        took = before - self.trials.budget.seconds
        self._note(node, f"{_verdict(trial)} in {took:.2f} s: {move.script}")
        self._slow[move.script] += trial.result.subgoals is None and took > self.patience / 4
        if trial.result.is_proved:
            self.lemmas.update(trial.result.lemmas)
            return await self._proved(node, await self._spelt_out(node, trial))
        if trial.result.is_slow and not is_second_chance:  # on a busy machine it may be the right one
            node.cut_short.add(move.script)
            self._add(node, [replace(move, rank=min(move.rank + SECOND_CHANCE, MOST_COST))])
        if trial.subgoals and self._is_progress(node, trial.subgoals):
            node.wait += WAIT_AFTER_SAFE_STEP * (move.is_safe and not node.wait)
            await self._open_next(Reduction(node, move, trial.subgoals))
        return None

    @staticmethod
    def _is_progress(node: Node, subgoals: Sequence[State]) -> bool:
        keys, lineage = tuple(goal.key for goal in subgoals), node.lineage()
        is_new = keys not in node.reductions and {each.state.key for each in lineage}.isdisjoint(keys)
        node.reductions.add(keys)
        return is_new and len(lineage) < MAX_DEPTH and len(subgoals) <= MAX_SUBGOALS

    async def _open_next(self, reduction: Reduction) -> None:
        assert reduction.next_goal
        cost = reduction.node.cost + reduction.move.detour + COST_OF_DEPTH
        # Cases are often alike, so what proved the last is tried first.
        alike = [closer(proof, 0) for proof in list(reduction.proofs.values())[-1:] if len(reduction.goals) > 2]
        key = reduction.next_goal.key
        if known := self._proofs.get(key):
            alike.insert(0, closer(known, 0))
        elif key in self._proofs:
            cost += COST_OF_MEETING_AGAIN
        self._proofs.setdefault(key)
        await self._open(Node(reduction.next_goal, cost, reduction), alike)

    async def _proved(self, node: Node, proof: str) -> str | None:
        node.is_proved = True
        self._proofs[node.state.key] = proof
        reduction = node.parent
        if reduction is None:
            return proof
        reduction.proofs[node.state] = proof
        if reduction.next_goal:
            await self._open_next(reduction)
            return None
        proofs = [(goal.tag, reduction.proofs[goal]) for goal in reduction.goals]
        return await self._proved(reduction.node, proof_text.joined(reduction.move.script, proofs))

    async def _spelt_out(self, node: Node, trial: Trial) -> str:
        """What a searching tactic has found, if that reads back, and else the script itself."""
        found = suggestion(trial)
        reads_back = found and (await self.trials.attempt(node.state, found, self.patience)).result.is_proved
        return found if found and reads_back else trial.script

    def _note(self, node: Node, text: str) -> None:
        self.note(proof_text.indented(text.replace("\n", "\n    "), 2 * len(node.lineage()) - 2))


def suggestion(trial: Trial) -> str | None:
    """What `exact?`, or another tactic that searches, has found."""
    found = (SUGGESTION.match(each.text) for each in trial.result.diagnostics if "?" in trial.script)
    return next((" ".join(each[1].split()) for each in found if each), None)


def _look_at(goal: OpenGoal, node: Node) -> tuple[dict[str, object] | None, list[Move | Computation]]:
    """Values at which the goal is false, or else the moves of every method that applies."""
    with passing_over_faults("evaluation"):
        if (values := evaluation.counterexample(goal)) is not None:
            return values, []
    moves: list[Move | Computation] = []
    for name, method in METHODS.items():
        with passing_over_faults(name):
            if not method.applies(goal):
                continue
            if method.computed_at is None:
                moves += _adopted(method.moves(goal), name, node)
            else:
                moves.append(Computation(name, method.computed_at + _cost_of_repeating(name, node)))
    return None, moves


def _adopted(moves: Iterable[Move], method: str, node: Node) -> list[Move]:
    extra = _cost_of_repeating(method, node)
    later = (
        replace(move, rank=move.rank + extra, detour=move.detour + extra) if move.is_step else move for move in moves
    )
    return [replace(move, method=method) for move in later]


def _cost_of_repeating(method: str, node: Node) -> float:
    return METHODS[method].again * sum(each.parent.move.method == method for each in node.lineage() if each.parent)


def _verdict(trial: Trial) -> str:
    if trial.result.is_proved:
        return "proved"
    if trial.subgoals:
        return f"left {len(trial.subgoals)}"
    return "cut short" if trial.result.is_slow else "crashed" if trial.has_died else "failed"
