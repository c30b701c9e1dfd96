"""The fault run. With --guards it breaks one guard at a time instead, and expects the check on it to fail."""

import argparse
import contextlib
import json
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.soak.checks import breaches
from tests.soak.faults import FAULTS
from tests.soak.world import World
from tests.support.gitea import running_gitea
from tests.support.postgres import running_postgres

# For each guard in launcher.py: the check that watches it, what that must report, a seed, and the fault to inject.
GUARDS = {
    "verifier": ("proofs_verify", "error", 0, "freeze"),
    "outbox": ("nothing_lost_or_paid_twice", "had verified", 0, "reject_pushes"),
    "rivals": ("nothing_done_twice", "two pull requests", 2, "reject_pushes"),
    "pool-gate": ("sourcing_waits_for_an_empty_pool", "began a cycle", 0, "jump_clock"),
    "sourcing-lease": ("cycles_never_overlap", "began a cycle", 0, "jump_clock"),
    "budget": ("spend_is_capped", "spent", 1, "jump_clock"),
    "release": ("nothing_is_left_over", "claims/plain-1.", 0, "jump_clock"),
    "merge-line": ("pulls_merge_as_agreed", "main is broken", 0, "jump_clock"),
    "opt-in": ("pulls_merge_as_agreed", "sneaked was merged", 0, "jump_clock"),
}
ON_PULLS = ("merge-line", "opt-in")


def run(servers, seed, faults, kinds=tuple(FAULTS), broken=""):
    folder = Path(tempfile.mkdtemp(prefix=f"soak-{seed}-"))
    with contextlib.closing(
        World(folder, seed, *servers, faults, broken, maintains=broken in ("", *ON_PULLS))
    ) as world:
        world.torment(kinds)
        world.settle(240 if world.pulls else 15)
        found, cycles = breaches(world), len(world.cycles())
        proofs = len(world.goals(world.repo.fetch(), "proved"))
        print(f"Seed {seed}, {world}: {faults} faults, {proofs} proofs, {cycles} sourcing cycles", flush=True)
    if found and not broken:
        print(*(f"  {check}: {line}" for check, lines in found.items() for line in lines), sep="\n")
        (folder / "arms.json").write_text(json.dumps(world.last_states, indent=2))
        print(f"  The logs, the faults and each arm's last state are in {folder}", flush=True)
    else:
        shutil.rmtree(folder)
    return found


def is_caught(servers, guard):
    check, evidence, seed, fault = GUARDS[guard]
    found = [line for line in run(servers, seed, 10, [fault], guard).get(check, ()) if evidence in line]
    verdict = f"fails: {found[0].splitlines()[0]}" if found else "STILL HOLDS"
    print(f"  Without the guard {guard}, {check} {verdict}", flush=True)
    return bool(found)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3])
    parser.add_argument("--faults", type=int, default=50, help="for each seed")
    parser.add_argument("--guards", nargs="*", choices=GUARDS, help="these, or all")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemons and servers are stopped
    with running_gitea() as gitea, running_postgres() as postgres:
        if arguments.guards is None:
            passed = [not run((gitea, postgres), seed, arguments.faults) for seed in arguments.seeds]
        else:
            passed = [is_caught((gitea, postgres), guard) for guard in arguments.guards or GUARDS]
    print(f"{sum(passed)} of {len(passed)} runs passed")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
