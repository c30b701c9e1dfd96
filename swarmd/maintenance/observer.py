"""Looks at an item that a webhook has named, sooner than the next poll would.

It may lose news, which the poll makes up for. So a newer look at an item simply cancels an older one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from swarmd.config import LiveSettings
from swarmd.core.notifier import Notifier
from swarmd.core.repo_view import RepoView
from swarmd.errors import SwarmdError
from swarmd.forge.protocol import Forge
from swarmd.forge.webhook import Event, EventKind
from swarmd.maintenance.intake import Intake
from swarmd.runtime.clock import Clock
from swarmd.runtime.supervisor import Arm, ArmState, StepResult


@dataclass(kw_only=True, eq=False)
class Observer(Arm):
    name = "observer"
    is_listed = False

    settings: LiveSettings
    clock: Clock
    notifier: Notifier
    view: RepoView
    forge: Forge
    intake: Intake
    on_news: Callable[[], None]
    _waiting: dict[int, EventKind] = field(default_factory=dict)  # by item: the latest news that no look has begun for
    _looks: dict[int, anyio.CancelScope] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__init__(self.clock, self.notifier.notify_status)

    def see(self, event: Event) -> None:
        with_that_head = [pull.number for pull in self.view.pulls if pull.head_sha == event.sha]
        for number in [event.item] if event.item else with_that_head:
            self._waiting[number] = event.kind
        self.wake.set()

    async def step(self) -> StepResult:
        while self._waiting:
            number, kind = self._waiting.popitem()
            if number in self._looks:
                self._looks[number].cancel()
            self._looks[number] = anyio.CancelScope()
            self.tasks.start_soon(self._look, number, kind, self._looks[number])
        return StepResult(ArmState.BUSY, "looking") if self._looks else StepResult(ArmState.IDLE, "no news")

    async def _look(self, number: int, kind: EventKind, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                if kind is EventKind.REVIEW:
                    await self.intake.catch_up(number)
                is_new = kind in (EventKind.OPENED, EventKind.HEAD_MOVED) and self.settings.maintain.review_pulls
                await self.intake.take_news([number], [await self.forge.pull(number)] if is_new else [])
                self.on_news()
        except SwarmdError, OSError:
            pass  # the poll meets the same, and reports it
        except Exception as error:
            self.note_crash(error)
        finally:
            if self._looks.get(number) is scope:
                del self._looks[number]
            self.wake.set()
