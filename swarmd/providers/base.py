"""The one interface that every provider serves.

A kind of provider is one module in this package that names its class `PROVIDER`. The runner meters the
run, lays out the workspace and collects the output; the provider only drives its program or model.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar

from pydantic import PrivateAttr

from swarmd.config import FilePath, Section, config_folder
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.runtime.clock import Clock
from swarmd.runtime.process import MB, Command, Limits, Result, run
from swarmd.runtime.sandbox import Access, Sandbox
from swarmd.runtime.secrets import remember
from swarmd.store.budget import Metering, Usage


class Task(StrEnum):
    PROVE = "prove"
    SOURCE = "source"
    DECOMPOSE = "decompose"
    REVIEW = "review"
    REPAIR = "repair"


class Ending(StrEnum):
    DONE = "done"
    FAILED = "failed"  # the work itself, a timeout or a stall included
    EXHAUSTED = "exhausted"  # out of turns, or at the run's own cap
    USAGE_LIMIT = "usage-limit"
    AUTH = "auth"  # bad login or billing
    TRANSPORT = "transport"

    @property
    def is_outage(self) -> bool:
        return self in (Ending.USAGE_LIMIT, Ending.AUTH, Ending.TRANSPORT)


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    detail: str = ""  # why, in a sentence, when it is not DONE
    text: str = ""  # the final answer, used when no output file was written
    usage: Usage | None = None  # None: unknown, so the run is charged its whole reservation
    resets_at: float | None = None
    model: str | None = None
    effort: str | None = None


@dataclass(frozen=True)
class Workspace:
    """A folder of the run's own, and what else the task's tools need inside the sandbox."""

    root: Path
    output: Path  # the one file that is collected
    private: Path  # empty, writable, outside `root` and deleted with it: for a program's home and settings
    readable: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LeanGoal:
    project: Project
    statement: Statement
    lemmas: Callable[[], Awaitable[Sequence[Lemma]]]  # to choose them, their modules must be compiled


@dataclass(frozen=True)
class Assignment:
    """What an arm asks for."""

    task: Task
    subject: str
    workspace: Workspace
    prompt: str  # tells an agent to write `workspace.output`, and a bare model to answer with its content
    seconds: float
    rung: int = 0  # on the effort ladder; past the top means the top
    model: str | None = None  # these two override the provider's own settings
    effort: str | None = None
    schema: Mapping[str, Any] | None = None  # JSON Schema of the output, for tasks whose output is JSON
    check: Callable[[str], Awaitable[str | None]] | None = None  # what is wrong with this output, if anything
    goal: LeanGoal | None = None


@dataclass(frozen=True, kw_only=True)
class Request(Assignment):
    """With what the runner adds."""

    sandbox: Sandbox
    clock: Clock
    allowance: Usage  # the run's own caps, in dollars and in input tokens plus output tokens
    transcript: Callable[[str], None]  # appends a line; the runner redacts and bounds it


class ProviderSettings(Section):
    kind: str
    _folder: Path = PrivateAttr(default_factory=config_folder)

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder


class SandboxedSettings(ProviderSettings):
    silence_seconds: float = 900
    env: list[str] = []
    readable: list[FilePath] = []
    writable: list[FilePath] = []

    def passed(self) -> dict[str, str]:
        """The listed variables that are set. From then on their values are redacted everywhere."""
        return {name: remember(os.environ[name], f"variable {name}") for name in self.env if name in os.environ}


class Provider[S: ProviderSettings](ABC):
    Settings: ClassVar[type[ProviderSettings]] = ProviderSettings
    tasks: ClassVar[frozenset[Task]] = frozenset(Task)
    is_built_in: ClassVar[bool] = False  # it needs no prompt, and costs nothing to run again

    def __init__(self, name: str, settings: S) -> None:
        """Raises `ConfigError`, naming the key, when the provider cannot work. Spends nothing."""
        self.name = name
        self.settings = settings
        if isinstance(settings, SandboxedSettings):
            settings.passed()

    @property
    @abstractmethod
    def metering(self) -> Metering: ...

    @property
    def deterministic(self) -> bool:
        """Whether the same input always gives the same answer, so that asking again is pointless."""
        return False

    @property
    def signature(self) -> str:
        """Changes when an earlier answer may no longer hold."""
        return self.settings.model_dump_json()

    @property
    def model(self) -> str:
        """Changes when something else would do the thinking, which earns a goal that was given up on another round."""
        return getattr(self.settings, "model", None) or ""

    @property
    def runs_own_lean(self) -> bool:
        """Whether it may start Lean by itself rather than through `Request.check`, and so needs memory for it."""
        return False

    def reservation(self, allowance: Usage) -> Usage:
        """The most that one run can use."""
        return allowance

    async def examine(self, sandbox: Sandbox | None) -> str:
        """For `doctor`, which gives no sandbox when that is broken. It spends nothing, and says what it found."""
        return "it is built in" if self.is_built_in else "it has what it needs; it was not called"

    @abstractmethod
    async def run(self, request: Request) -> Outcome:
        """A failure of the model, its program or its service is an `Outcome`, not an exception."""


class BuiltIn[S: ProviderSettings](Provider[S]):
    is_built_in = True

    @property
    def metering(self) -> Metering:
        return Metering.FREE

    @property
    def deterministic(self) -> bool:
        return True


async def run_in_workspace(
    request: Request,
    settings: SandboxedSettings,
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    access: Access,
    on_line: Callable[[bytes], bool] = lambda _line: False,
) -> Result:
    """Run a provider's program in the sandbox, with the prompt on stdin and its output in the transcript."""
    space = request.workspace
    command = Command(argv, {**space.env, **settings.passed(), **env}, space.root, request.prompt.encode())
    allowed = Access(
        readable=[*space.readable, *settings.readable, *access.readable],
        writable=[space.root, space.private, *settings.writable, *access.writable],
        network=access.network,
    )

    def note_line(line: bytes) -> bool:
        request.transcript(line.decode(errors="replace"))
        return on_line(line)

    limits = Limits(request.seconds, settings.silence_seconds, output=2 * MB)
    result = await run(request.sandbox.wrap(command, allowed), limits, note_line)
    if result.stderr:
        request.transcript(result.stderr.decode(errors="replace"))
    return result
