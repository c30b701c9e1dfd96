"""The operator's hand on the daemon: pause, resume, retry, drain and reload."""

from dataclasses import replace

from swarmd.arms.parts import EVERYTHING
from swarmd.config import Settings
from swarmd.daemon import Daemon
from swarmd.errors import ConfigError
from swarmd.providers.registry import uses
from swarmd.runtime.reports import Report
from swarmd.store import outbox
from swarmd.store.database import Transaction
from swarmd.store.notes import Pause, goal_states, operator_pauses, provider_outages, spend_forgiven

PAUSABLE = (EVERYTHING, "prove", "source", "dispatch", "maintain")


async def pause(daemon: Daemon, target: str) -> Report:
    _check_target(daemon.parts.settings, target)
    await daemon.parts.store.run(operator_pauses.put, target, Pause("paused by the operator"))
    return daemon.obeyed("daemon.paused", f"Paused {target}; running work will finish.")


async def resume(daemon: Daemon, target: str) -> Report:
    def lift(tx: Transaction) -> str:
        for pauses in (operator_pauses, provider_outages):
            pauses.drop(tx, *(pauses.all(tx) if target == EVERYTHING else [target]))
        tx.announce()
        return ", but all is still paused, until `swarmd resume`" if operator_pauses.get(tx, EVERYTHING) else ""

    _check_target(daemon.parts.settings, target)
    return daemon.obeyed("daemon.resumed", f"Resumed {target}{await daemon.parts.store.run(lift)}.")


async def retry(daemon: Daemon, goal: str) -> Report:
    def forget(tx: Transaction) -> None:
        goal_states.drop(tx, goal)
        spend_forgiven.put(tx, goal, tx.now)
        for entry in outbox.entries(tx):
            if entry.subject == goal:
                again = replace(entry.progress, not_before=0, reruns=0, is_retried=entry.progress.closed)
                outbox.advance(tx, entry.id, again)

    if goal not in (main := await daemon.parts.reader.fetch()).goals:
        raise ConfigError(f"there is no goal {goal} on main")
    if goal in main.proofs:
        return {"message": f"{goal} is proved already."}
    await daemon.parts.store.run(forget)
    daemon.prover.survey.forgive(goal)
    daemon.parts.lean.forget_failures()
    return daemon.obeyed("goal.retried", f"{goal} will be tried afresh.")


async def drain(daemon: Daemon) -> Report:
    daemon.parts.is_draining = True
    daemon.obeyed("daemon.draining", "Draining: running work will finish, and nothing new starts.")
    while daemon.parts.work or not all(arm.is_settled for arm in daemon.arms.values()):
        await daemon.parts.next_announcement()
    daemon.stopping.set()
    return {"message": "Drained; the daemon is stopping."}


async def reload(daemon: Daemon) -> Report:
    daemon.reload()
    return {"message": f"Reloaded {daemon.parts.settings.file}."}


def _check_target(settings: Settings, target: str) -> None:
    known = dict.fromkeys([*PAUSABLE, *settings.providers, *(name for _, name, _ in uses(settings))])
    if target not in known:
        raise ConfigError(f"{target} is neither an arm nor a provider; choose from {', '.join(known)}")
