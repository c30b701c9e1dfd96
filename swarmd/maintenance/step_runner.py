"""Runs one step of one job, and stores how it ended, whatever went wrong in it."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

import anyio

from swarmd.config import LiveSettings
from swarmd.errors import ConfigError, DryRunStop, Guarded, Outage, WorkError, retry_time
from swarmd.forge.protocol import Gone
from swarmd.maintenance import job_queue, states
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.states import LIVE, MOST_INTERRUPTIONS, GiveUp, JobEntry, JobState, JobStep, StepEnd, Transition
from swarmd.maintenance.transactions import JobTransactions
from swarmd.maintenance.validation import SetupFailed
from swarmd.maintenance.workspace import JobWorkspace
from swarmd.providers.runner import OverCap, Unavailable
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.store.database import Store
from swarmd.store.leases import LeaseLost

PROVIDER_RECHECK_SECONDS = 15  # the provider's own pause holds the queue, and `swarmd resume` may lift that any time

Handler = Callable[[JobContext], Awaitable[Transition]]


async def give_up(context: JobContext) -> Transition:
    raise GiveUp(f"its host died {MOST_INTERRUPTIONS} times in a row while running it")


@dataclass(frozen=True, kw_only=True)
class StepRunner:
    settings: LiveSettings
    clock: Clock
    store: Store
    transactions: JobTransactions
    workspace: JobWorkspace
    handlers: Mapping[JobStep, Handler]

    async def run(self, context: JobContext, scope: anyio.CancelScope, on_crash: Callable[[Exception], object]) -> None:
        """Runs the job's next step inside `scope`. Then clears what the agent has left, unless the job may need it."""
        may_need_it = None
        with scope, contextlib.suppress(LeaseLost):
            end = await self._take_step(context, on_crash)
            transition = await self.store.run(self.transactions.conclude, context, end)
            _log(context.entry, replace(end, transition=transition))
            may_need_it = end.outages > 0 or transition.state is JobState.WAITING
        if may_need_it is None:  # the job was cancelled, or only its lease was lost
            entry = await self.store.run(job_queue.get, context.entry.id)
            may_need_it = entry is not None and entry.state in LIVE
        if context.entry.state is JobState.QUEUED and not may_need_it:
            await self.workspace.clear(context.job.subject)

    async def _take_step(self, context: JobContext, on_crash: Callable[[Exception], object]) -> StepEnd:
        entry = context.entry
        try:
            return states.after_success(entry, await self.handlers[states.next_action(entry)](context))
        except ConfigError, LeaseLost:
            raise
        except DryRunStop as stop:
            return StepEnd(Transition(JobState.CANCELLED, str(stop)), entry.attempts)
        except Unavailable as error:
            return states.after_outage(entry, str(error), PROVIDER_RECHECK_SECONDS)
        except (Outage, OSError) as error:
            retry_at = retry_time(error)
            return states.after_outage(entry, str(error), retry_at - self.clock.now() if retry_at else None)
        except (GiveUp, OverCap, Guarded, Gone) as error:
            return states.after_failure(entry, str(error), most_attempts=1)
        except WorkError as error:
            is_slow_to_pass = isinstance(error, SetupFailed)
            return states.after_failure(entry, str(error), self.settings.maintain.attempts, is_slow_to_pass)
        except Exception as error:
            on_crash(error)
            return states.after_failure(entry, f"swarmd crashed: {error!r}", self.settings.maintain.attempts)


def _log(entry: JobEntry, end: StepEnd) -> None:
    state, reason = end.transition.state, end.transition.reason
    if reason == entry.reason:
        return
    has_failed = state is JobState.FAILED or end.outages or end.attempts > entry.attempts
    say = log.warning if has_failed else log.info
    event = "job.progress" if state in LIVE else f"job.{state}"
    say(event, message=f"Job {entry.id} ({entry.job.intent} {entry.job.subject}) is {state}: {reason}")
