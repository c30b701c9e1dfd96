"""Everything that `swarmd status` shows, as plain data. It decides nothing: the reasons are the arms' own."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from swarmd.arms.maintain.arm import MaintainArm
from swarmd.arms.parts import Parts
from swarmd.errors import Outage
from swarmd.runtime.secrets import redact
from swarmd.runtime.supervisor import Arm, State
from swarmd.store import fleet, jobs, outbox, runs
from swarmd.store.database import Transaction

SHOWN = 20


def is_healthy(arms: Mapping[str, Arm]) -> bool:
    """An arm that waits out an outage is doing its job. One that is stuck is not."""
    return all(arm.condition().state is not State.STUCK for arm in arms.values())


def headline(parts: Parts, arms: Mapping[str, Arm]) -> str:
    """One line, for systemd."""
    order = [State.STUCK, State.BUSY, State.PAUSED, State.WAITING, State.IDLE]
    conditions = sorted(((arm.condition(), name) for name, arm in arms.items()), key=lambda c: order.index(c[0].state))
    rest, name = conditions[0]
    doing = "idle" if rest.state is State.IDLE else f"{name} is {rest.state}: {rest.reason}"
    counts = parts.reader.snapshot.counts
    pool = (
        f"{counts['open']} open, {counts['proved'] + counts['archived']} proved; " if parts.settings.uses_lean else ""
    )
    return redact(pool + doing)[:300]


def report_in(tx: Transaction, parts: Parts, arms: Mapping[str, Arm]) -> None:
    fleet.report(tx, "healthy" if is_healthy(arms) else "unhealthy", headline(parts, arms))


async def roll_call(parts: Parts, arms: Mapping[str, Arm]) -> list[dict[str, Any]]:
    def call(tx: Transaction) -> list[dict[str, Any]]:
        report_in(tx, parts, arms)
        return [
            {"agent": agent, "state": host.state, "doing": host.doing, "silent_seconds": round(tx.now - host.seen_at)}
            for agent, host in fleet.hosts(tx).items()
        ]

    return await parts.store.peek(call)


async def status(parts: Parts, arms: Mapping[str, Arm]) -> dict[str, Any]:
    snapshot, now = parts.reader.snapshot, parts.clock.now()
    conditions = {name: arm.condition() for name, arm in arms.items()}
    report = {
        "healthy": is_healthy(arms),
        "agent": parts.agent,
        "now": now,
        "arms": {
            name: {"state": rest.state.value, "reason": redact(rest.reason), "until": rest.until}
            for name, rest in conditions.items()
        },
        "commit": snapshot.commit,
        "pool": snapshot.counts if snapshot.commit and not parts.settings.only_maintains else {},
        "invalid": snapshot.unreadable[:SHOWN],
        "workers": parts.settings.worker_budget,
        "running": [
            {"lane": work.lane, "subject": work.subject, "stage": work.stage, "seconds": round(now - work.started)}
            for work in parts.work
        ],
        "forge": asdict(parts.forge.quota()) if parts.settings.forge else None,
    }
    try:
        if isinstance(maintainer := arms.get("maintain"), MaintainArm):
            report |= await parts.store.peek(lambda tx: _lanes(tx, maintainer.caps))
        return report | await parts.store.peek(lambda tx: _stored(tx, parts))
    except Outage as error:
        return report | {"store_error": str(error)}


def _stored(tx: Transaction, parts: Parts) -> dict[str, Any]:
    caps, holds = parts.settings.budget, parts.runner.holds(tx)
    spent = runs.spent_today(tx)
    return {
        "providers": {
            name: {"state": "paused", "reason": held.reason, "until": held.until}
            if (held := holds.get(name))
            else {"state": "ready", "reason": "", "until": None}
            for name in parts.runner.providers
        },
        "spend": {
            "usd": {"used": round(spent.usd, 4), "cap": caps.day_usd},
            "tokens": {"used": spent.tokens, "cap": caps.day_tokens},
            "runs": {"used": spent.runs, "cap": caps.day_runs},
        },
        "unpublished": [
            {
                "kind": entry.kind,
                "subject": entry.subject,
                "pull": entry.progress.pull,
                "reason": redact(entry.whereabouts),
            }
            for entry in outbox.entries(tx)
        ],
    }


def _lanes(tx: Transaction, caps: dict[str, int]) -> dict[str, Any]:
    found = jobs.overview(tx)
    rows = {
        lane: {"cap": cap, "running": found.running[lane], "queued": found.queued[lane]} for lane, cap in caps.items()
    }
    return {"lanes": rows, "waiting": jobs.listing(tx, 20, state="waiting")}
