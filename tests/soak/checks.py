"""What must hold after a fault run. Each check yields its breaches. docs/fleet.md says what each one means."""

import contextlib
import re
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from datetime import datetime

import psycopg

from swarmd.errors import ConfigError
from swarmd.lean.layout import camel
from swarmd.runtime.programs import find_program
from tests.support.swarm import survivors

HARMLESS_TWICE = re.compile(r"/issues/comments/|/statuses/|/labels")  # each sets something, and adds nothing


def proofs_verify(world):
    """By plain Lean, under each goal's own statement."""
    main, sources = world.repo.fetch(), []
    for goal in sorted(world.goals(main, "proved")):
        statement = world.repo.git("show", f"{main}:goals/{goal}.lean").partition(":= by")[0]
        sources.append(world.repo.git("show", f"{main}:library/Unsorry/{camel(goal)}.lean"))
        if not sources[-1].startswith(statement):
            yield f"the proof of {goal} has another statement"
    (file := world.folder / "Proofs.lean").write_text("\n".join(sources))
    result = subprocess.run([find_program("lean").resolve(), file], capture_output=True, text=True)
    if result.returncode or "sorry" in result.stdout or not sources:
        yield f"Lean refuses main's {len(sources)} proofs: {result.stdout[:200]}"


def nothing_lost_or_paid_twice(world):
    yield from (f"{goal} is still open" for goal in world.goals(world.repo.fetch(), "open"))
    journal = world.journal()
    results = [(note.subject, note.at, note.host, False) for note in journal if note.what == "wrote"]
    for host in world.hosts:
        for event in host.events("goal.proved"):
            results.append((event["goal"], datetime.fromisoformat(event["timestamp"]).timestamp(), host, True))
    for goal, at, host, is_verified in results:
        again = next((n for n in journal if (n.what, n.subject) == ("began", goal) and n.at > at), None)
        if not again:
            continue
        rewrites = [each for each in world.rewrites if each.began < again.at]
        has_own_store = not world.postgres and again.host is not host
        if any(goal in each.proofs and at < each.ended for each in rewrites):
            continue
        if has_own_store and any(goal in each.goals for each in rewrites):
            continue
        # Until it is verified, an answer is only on its host's disk.
        had_no_room = any(full is host and began < at + 2 and at < end for full, began, end in world.full_disks)
        if is_verified or not (had_no_room or (world.postgres and again.host is not host)):
            result = "verified" if is_verified else "written"
            yield f"{again.host.name} paid for {goal} at {again.at:.2f}, which {host.name} had {result} at {at:.2f}"


def nothing_done_twice(world):
    yield from (f"two pull requests were open for {subject}" for subject in world.open_together)
    main = world.repo.fetch()
    runs = world.repo.git("ls-tree", "--name-only", f"{main}:proof-runs").split()
    writes = [f"a run record of {name.partition('.')[0]}" for name in runs]
    writes += re.findall(r"^prove\(.+?\)", world.repo.git("log", "--format=%s", main), re.MULTILINE)
    for host in world.hosts:
        done = (each for each in host.proxy.api_requests if each.method != "GET" and (each.status or 500) < 300)
        writes += [
            f"{each.method} {each.path} {each.body.decode()}" for each in done if not HARMLESS_TWICE.search(each.path)
        ]
    yield from (f"{count} times: {write}" for write, count in Counter(writes).items() if count > 1)


def pulls_merge_as_agreed(world):
    yield from world.pulls.breaches() if world.pulls else ()


def sourcing_waits_for_an_empty_pool(world):
    """The proxy knows which mains a host was sent between taking the lease and starting the model."""
    world.repo.fetch()
    for cycle in world.cycles():
        proxy = cycle.host.proxy
        leased = max((at for at in proxy.lease_writes if at < cycle.at), default=0)
        if all(world.goals(sha, "open") for sha in {sha for at, sha in proxy.mains if leased < at < cycle.at}):
            yield f"{cycle.host.name} began a cycle at {cycle.at:.2f} without having fetched an empty pool"


def cycles_never_overlap(world):
    latest = None
    for note in (note for note in world.journal() if note.subject == "sourcing"):
        if note.what == "began":
            latest = note
        elif latest.run != note.run:
            yield f"{latest.host.name} began a cycle at {latest.at:.2f}, during one of {note.host.name}"


def spend_is_capped(world):
    paid = (note for note in world.journal() if (note.what, note.provider) == ("began", "metered"))
    for payer, usd in Counter("the fleet" if world.postgres else note.host.name for note in paid).items():
        if usd > world.cap:
            yield f"{payer} spent ${usd} under a cap of ${world.cap}"


def nothing_is_left_over(world):
    yield from {*world.left_while_running, *world.leftovers()}
    for host in world.hosts:
        yield from (f"{process} on {host.name}" for process in survivors(host.inhabitants()))
        yield from (f"{path.name} in the scratch folder of {host.name}" for path in host.disk.glob("work/*"))
        with contextlib.closing(_store(world, host)) as store:
            now = time.time() + (0 if world.postgres else host.skipped)
            rows = store.execute(f"select name from leases where expires_at > {now} union select subject from outbox")
            yield from (f"{name} in the store of {host.name}" for (name,) in rows)


def _store(world, host):
    if world.url:
        return psycopg.connect(world.url)
    for file in host.disk.glob("swarmd.db*"):  # SQLite cannot open it through /proc
        shutil.copy(file, host.folder)
    return sqlite3.connect(host.folder / "swarmd.db")


def daemons_stay_up(world):
    """One that starts on a full disk may end, but never with a code after which systemd gives up."""
    for host in world.hosts:
        yield from (f"{host.name}: {event['message']}" for event in host.events("arm.crashed"))
        if ConfigError.exit_code in host.exits or "\nTraceback" in (host.folder / "log").read_text():
            yield f"{host.name} ended by itself, with {host.exits}"
        if host.daemon.returncode != 0:
            yield f"{host.name} answered SIGTERM with {host.daemon.returncode}"


CHECKS = (
    *(proofs_verify, nothing_lost_or_paid_twice, nothing_done_twice, sourcing_waits_for_an_empty_pool),
    *(cycles_never_overlap, spend_is_capped, nothing_is_left_over, daemons_stay_up, pulls_merge_as_agreed),
)


def breaches(world):
    """By check, for those that fail."""
    return {check.__name__: found for check in CHECKS if (found := list(check(world)))}
