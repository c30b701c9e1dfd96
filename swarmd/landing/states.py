"""The states of a stored change, on its way from the outbox to main.

A change is stored before anything is pushed, and stays in the outbox until main has it or no longer wants it. So a
crash at any point loses nothing: the next holder of the entry's lease reads its state and takes the next step. Only new
goals and demotions, which are cheap, are also dropped when a person closes their pull request.

Each step is safe to repeat. The name of a branch, and each commit meant for it, is stored *before* the push. A host
that later finds such a commit on the origin knows that the push arrived, and one that finds any other commit knows that
a person has been there.

`Stored` and `Pushed` have one next step each: a push, and a new pull request. What follows depends on the forge, and
`policy.next_action` decides it. An error leaves the state as it is, and sets a `Backoff` for the next try.
"""

from dataclasses import dataclass, replace

from swarmd.runtime.state_machine import Edge, StateMachine

HEADS_KEPT = 20


@dataclass(frozen=True)
class Branch:
    name: str
    heads: tuple[str, ...]  # every commit that we meant it to have, oldest first
    base: str  # the commit of main under the last of them

    @property
    def head(self) -> str:
        return self.heads[-1]

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"

    def moved_to(self, head: str, base: str) -> Branch:
        return Branch(self.name, (*self.heads[-HEADS_KEPT:], head), base)


@dataclass(frozen=True)
class Stored:
    """It is only in the store."""

    branch: Branch | None = None  # set where a push was begun, and may have arrived


@dataclass(frozen=True)
class Pushed:
    """Its branch is on the origin, and waits for its turn to get a pull request."""

    branch: Branch


@dataclass(frozen=True)
class InPullRequest:
    branch: Branch
    number: int
    opened_at: float
    is_armed: bool = False  # the forge will merge it, by its auto-merge or through its queue
    reruns: int = 0  # how often its checks have been started afresh
    deferrals: int = 0  # merges in a row that the forge has put off
    deferred_at: float = 0  # when it first did
    pushed_at: float = 0  # when its head last moved, if it has
    enqueued: int = 0  # how often it has been put in the forge's merge queue
    unarmable: str = ""  # a head for which the forge has refused to arm its auto-merge


@dataclass(frozen=True)
class ClosedByPerson:
    """Its pull request was closed unmerged. The change is kept, so that the goal is not paid for or offered again."""

    branch: Branch
    number: int
    opened_at: float
    is_retried: bool = False  # the operator has asked for a new pull request


LandingState = Stored | Pushed | InPullRequest | ClosedByPerson

LANDING = StateMachine[type[LandingState]](
    [
        Edge(None, Stored, "a proof, a split, a demotion, a reopening or new goals"),
        Edge(Stored, None, "pushed straight to main, or superseded"),
        Edge(Stored, Pushed, "its branch is pushed"),
        Edge(Pushed, InPullRequest, "the governor lets a pull request be opened"),
        Edge(Pushed, None, "superseded"),
        Edge(InPullRequest, None, "merged, superseded, or a cheap one is closed"),
        Edge(InPullRequest, Stored, "closed for being over the swarm's quota"),
        Edge(InPullRequest, ClosedByPerson, "a person closes it"),
        Edge(ClosedByPerson, InPullRequest, "a person reopens it"),
        Edge(ClosedByPerson, Stored, "swarmd retry"),
        Edge(ClosedByPerson, None, "superseded"),
    ],
    name_of=lambda state: state.__name__,
)


@dataclass(frozen=True)
class Backoff:
    """When an entry is next looked at, and what is wrong with it."""

    not_before: float = 0
    problem: str = ""
    failures: int = 0  # errors in a row; a problem that is no error, such as a red check, does not count


@dataclass(frozen=True)
class OutboxEntry:
    """A stored change without its content, which may be large."""

    id: int
    kind: str
    subject: str
    state: LandingState
    backoff: Backoff
    created_at: float

    @property
    def branch_name(self) -> str | None:
        return self.state.branch.name if self.state.branch else None

    @property
    def pull_number(self) -> int | None:
        return self.state.number if isinstance(self.state, InPullRequest | ClosedByPerson) else None

    @property
    def whereabouts(self) -> str:
        """Where the change is, as a clause about its subject."""
        match self.state:
            case Stored():
                place = "stored and not yet published"
            case Pushed(branch):
                place = f"queued on {branch.name}"
            case InPullRequest(number=number) | ClosedByPerson(number=number):
                place = f"in pull request #{number}"
        problem = f": {self.backoff.problem}" if self.backoff.problem else ""
        return f"its {self.kind} change is {place}{problem}"


def retried(state: LandingState) -> LandingState:
    """The state after `swarmd retry`. A closed one is only marked here, and the policy then moves it to `Stored`."""
    match state:
        case InPullRequest():
            return replace(state, reruns=0, enqueued=0, unarmable="")
        case ClosedByPerson():
            return replace(state, is_retried=True)
    return state
