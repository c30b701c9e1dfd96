"""Runs one step of one job, and stores how it ended, whatever went wrong in it."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

import anyio

from swarmd.config import LiveSettings
from swarmd.errors import ConfigError, Denied, DryRunStop, Guarded, Outage, WorkError, retry_time
from swarmd.forge.protocol import Gone
from swarmd.maintenance import job_queue, states
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.results import BadAnswer
from swarmd.maintenance.states import (
    DENIED,
    LIVE,
    MOST_DENIALS,
    MOST_INTERRUPTIONS,
    AgentAsks,
    GiveUp,
    JobEntry,
    JobState,
    JobStep,
    StepEnd,
    Transition,
)
from swarmd.maintenance.text import quoted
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
        entry, attempts = context.entry, self.settings.maintain.attempts
        denials = context.progress.denials
        context.note(replace(context.progress, denials=0))
        try:
            return states.after_success(entry, await self.handlers[states.next_action(entry)](context))
        except ConfigError, LeaseLost:
            raise
        except DryRunStop as stop:
            return StepEnd(Transition(JobState.CANCELLED, str(stop)), entry.attempts)
        except Denied as denial:
            context.note(replace(context.progress, denials=denials + 1))
            if denials + 1 < MOST_DENIALS:
                return states.after_outage(entry, str(denial), None)
            return StepEnd(_failure(entry, denial), entry.attempts)
        except Unavailable as error:
            return states.after_outage(entry, str(error), PROVIDER_RECHECK_SECONDS)
        except (Outage, OSError) as error:
            retry_at = retry_time(error)
            return states.after_outage(entry, str(error), retry_at - self.clock.now() if retry_at else None)
        except (GiveUp, OverCap, Guarded, Gone) as error:
            return states.after_failure(entry, _failure(entry, error), most_attempts=1)
        except WorkError as error:
            return states.after_failure(entry, _failure(entry, error), attempts, isinstance(error, SetupFailed))
        except Exception as error:
            on_crash(error)
            failure = replace(_failure(entry, error), reason=f"swarmd crashed: {error!r}")
            return states.after_failure(entry, failure, attempts)


def _failure(entry: JobEntry, error: Exception) -> Transition:
    """How a job ends with this error. Most errors quote a server or a path, so the forge gets other words."""
    failed = Transition(JobState.FAILED, str(error))
    if isinstance(error, AgentAsks):
        return replace(failed, public="the agent asks for a maintainer", details=quoted(error.summary))
    if isinstance(error, GiveUp | OverCap | Guarded):
        return failed
    if isinstance(error, Denied):
        public = f"{DENIED}: changing workflows" if "workflow" in str(error) else DENIED
    elif isinstance(error, BadAnswer):
        public = error.what
    elif isinstance(error, SetupFailed):
        public = "the set-up command keeps failing"
    elif isinstance(error, Gone):
        public = "something that it needs has been deleted"
    else:
        public = "each of its attempts has failed"
    return replace(failed, public=public, details=f"Its operator can see the cause with `swarmd job show {entry.id}`.")


def _log(entry: JobEntry, end: StepEnd) -> None:
    state, reason = end.transition.state, end.transition.reason
    if reason == entry.reason:
        return
    has_failed = state is JobState.FAILED or end.outages or end.attempts > entry.attempts
    say = log.warning if has_failed else log.info
    event = "job.progress" if state in LIVE else f"job.{state}"
    say(event, message=f"Job {entry.id} ({entry.job.intent} {entry.job.subject}) is {state}: {reason}")
