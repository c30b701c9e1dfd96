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
from typing import Any, ClassVar, Protocol

from pydantic import PrivateAttr

from swarmd.config import FilePath, Section, config_folder
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.runtime.clock import Clock
from swarmd.runtime.process import Gauge, Pulse
from swarmd.runtime.sandbox import Sandbox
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
    is_attempt: bool = True  # False: no model took up the work, as when the prompt did not fit or was refused

    @property
    def counts_against_the_work(self) -> bool:
        return self.is_attempt and not self.ending.is_outage


@dataclass(frozen=True)
class Workspace:
    """A folder of the run's own, and what else the task's tools need inside the sandbox."""

    root: Path
    output: Path  # the one file that is collected
    private: Path  # empty, writable, outside `root` and deleted with it: for a program's home and settings
    readable: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    memory_gauge: Gauge | None = None
    lean: LeanTool | None = None


@dataclass(frozen=True)
class LeanGoal:
    project: Project
    statement: Statement
    lemmas: Callable[[], Awaitable[Sequence[Lemma]]]  # to choose them, their modules must be compiled


@dataclass(frozen=True)
class ToolReply:
    is_good: bool
    text: str


class LeanTool(Protocol):
    """Lean's help for one run: what `swarmd-lean` and the tools of `openai` do."""

    @property
    def commands(self) -> Sequence[str]:
        """Those that this task has."""

    async def call(self, command: str, text: str) -> ToolReply:
        """Carries out `check`, `goals` or `try` on a file's text, or `search` on a query."""

    @property
    def passed(self) -> str | None:
        """The last answer that has passed `check`."""

    async def better_than(self, output: str) -> str | None:
        """An answer that has passed `check`, if there is one and this output would not pass."""


@dataclass(frozen=True)
class Judgement:
    """What has become of an answer that was given in the middle of a run."""

    accepted: str | None  # the answer, or what code has mended it into
    complaint: str = ""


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
    judge: Callable[[Sequence[str]], Awaitable[Judgement]] | None = None  # of the texts that may be an answer
    goal: LeanGoal | None = None


@dataclass(frozen=True, kw_only=True)
class Request(Assignment):
    """With what the runner adds."""

    sandbox: Sandbox
    clock: Clock
    allowance: Usage  # the run's own caps, in dollars and in input tokens plus output tokens
    transcript: Callable[[str], None]  # appends a line; the runner redacts and bounds it
    pulse: Pulse = field(default_factory=Pulse)


class ProviderSettings(Section):
    kind: str
    _folder: Path = PrivateAttr(default_factory=config_folder)

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder


class SandboxedSettings(ProviderSettings):
    free: bool = False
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

    @abstractmethod
    def metering(self, other_model: str | None = None) -> Metering:
        """Which caps its runs count against. Some of them may be asked to use `other_model`."""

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
        """Whether it may start Lean by itself, and so needs memory for it."""
        return False

    def prompt_name(self, task: Task) -> str:
        """The template of its prompt."""
        return task

    def most_used(self, allowance: Usage) -> Usage:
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

    def metering(self, other_model: str | None = None) -> Metering:
        return Metering.FREE

    @property
    def deterministic(self) -> bool:
        return True
