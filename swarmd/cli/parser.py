"""The command line's grammar and help."""

import argparse
from collections.abc import Callable
from functools import partial

EXAMPLES = """examples:
  swarmd init demo                                   a local swarm with starter goals
  swarmd --config demo/config.toml run --until-idle  prove them, source more, and stop
  swarmd status                                      what is each arm doing, and why?
  swarmd explain sum-of-first-odds                   why is this goal not moving?

The configuration is --config FILE, else $SWARMD_CONFIG, ./config.toml or /etc/swarmd/config.toml.
Exit codes: 0 done or nothing to do, 1 the work failed, 2 configuration or usage, 3 infrastructure."""


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}")
        return int(text)

    return parse


def build() -> argparse.ArgumentParser:
    layout = partial(argparse.RawDescriptionHelpFormatter, width=100)  # asking the terminal takes a slow import
    shared = argparse.ArgumentParser(add_help=False, formatter_class=layout, argument_default=argparse.SUPPRESS)
    shared.add_argument("--config", metavar="FILE", help="the configuration file")
    shared.add_argument("--json", action="store_true", help="report as JSON")
    shared.add_argument("--verbose", action="store_true", help="log every write too")
    description = "Keeps a swarm of Lean provers fed and moving, and looks after pull requests."
    parser = argparse.ArgumentParser("swarmd", None, description, EXAMPLES, [shared], layout)
    parser.add_argument("--version", action="store_true", default=argparse.SUPPRESS, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(
        name: str, summary: str, *examples: str, under: argparse._SubParsersAction[argparse.ArgumentParser] = commands
    ) -> argparse.ArgumentParser:
        epilog = "examples:\n" + "\n".join(f"  swarmd {example}" for example in examples)
        return under.add_parser(
            name, help=summary, description=summary, epilog=epilog, parents=[shared], formatter_class=layout
        )

    def dry_run(to: argparse.ArgumentParser) -> None:
        to.add_argument("--dry-run", action="store_true", help="print each write and model run, and make none")

    status = command("status", "show health, arms, pool, work and spend", "status", "status --watch")
    status.add_argument("--watch", action="store_true", help="keep it live")
    status.add_argument("--fleet", action="store_true", help="also list the hosts that share the store")

    init = command(
        "init",
        "make a local swarm, or a configuration for an existing repository",
        "init demo",
        "init mine --repo https://github.com/acme/proofs",
    )
    init.add_argument("directory", metavar="DIR")
    origin = init.add_mutually_exclusive_group()
    origin.add_argument("--empty", action="store_true", help="with no goals or candidates")
    origin.add_argument("--repo", metavar="URL", help="adopt this repository")
    init.add_argument("--maintain", action="store_true", help="with --repo: look after its pull requests, not proofs")

    run = command("run", "run the daemon", "run", "run --until-idle")
    run.add_argument("--until-idle", action="store_true", help="exit once nothing is left to do")
    run.add_argument(
        "--max-live-workers", type=whole_number(1, 10_000), metavar="N", help="each maintenance lane's cap"
    )
    dry_run(run)

    prove = command("prove", "run the prove arm alone", "prove --once", "prove --goal gauss-sum")
    prove.add_argument("--goal", metavar="ID", help="follow this goal and its sub-goals until it is proved")
    prove.add_argument("--once", action="store_true", help="stop after one goal")
    dry_run(prove)

    source = command("source", "spend a sourcing cycle", "source --if-pool-empty", "source --theme lists --max-goals 5")
    source.add_argument("--if-pool-empty", action="store_true", help="only when the gate is open on fresh main")
    count = source.add_mutually_exclusive_group()
    count.add_argument("--cycles", type=whole_number(1, 1000), default=1, metavar="N")
    count.add_argument("--once", dest="cycles", action="store_const", const=1, help="one cycle, which is the default")
    source.add_argument("--theme", metavar="T", help="a folder or a page under backlog/candidates/")
    source.add_argument("--max-goals", type=whole_number(1, 50), metavar="N")
    dry_run(source)

    goals = command(
        "goals", "count the goals on freshly fetched main, or add some", "goals --json", "goals add my-goal.lean"
    )
    add = command(
        "add",
        "add goals from .lean files, or JSON Lines of {id, lean}",
        "goals add a.lean more.jsonl",
        under=goals.add_subparsers(dest="subcommand", metavar="add"),
    )
    add.add_argument("files", nargs="+", metavar="FILE")
    dry_run(add)

    verify = command("verify", "check a proof against a goal; needs no configuration", "verify goal.lean proof.lean")
    verify.add_argument("goal", metavar="GOAL.lean")
    verify.add_argument("proof", metavar="PROOF.lean")

    explain = command(
        "explain",
        "say what holds something, and what would release it",
        "explain gauss-sum",
        "explain '#12'",
        "explain sourcing",
    )
    explain.add_argument("subject", metavar="GOAL|#PR|sourcing")

    runs = command("runs", "list provider runs, or show one's transcript", "runs --goal gauss-sum", "runs 0a1b2c3d")
    runs.add_argument("run", nargs="?", metavar="RUN", help="a run's id, or the end of it")
    runs.add_argument("--goal", metavar="ID")
    runs.add_argument("--limit", type=whole_number(1, 100_000), default=30, metavar="N")

    job = command("job", "check, queue and follow maintenance jobs", "job add job.md", "job list")
    job_commands = job.add_subparsers(dest="subcommand", metavar="check|add|list|show|cancel", required=True)
    for name, summary in (("check", "validate a job file; needs no configuration"), ("add", "queue a job file")):
        command(name, summary, f"job {name} job.md", under=job_commands).add_argument("name", metavar="FILE")
    listing = command("list", "list the live jobs, then the latest", "job list --json", under=job_commands)
    listing.add_argument("--limit", type=whole_number(1, 100_000), default=30, metavar="N")
    for name, summary in (("show", "show a job, its review and what it did"), ("cancel", "end a job, running or not")):
        one = command(name, summary, f"job {name} 7", under=job_commands)
        one.add_argument("job", type=whole_number(1, 2**31 - 1), metavar="ID")

    for name, summary in (("pause", "start no new work until resumed"), ("resume", "lift a pause")):
        command(name, summary, name, f"{name} source", f"{name} claude").add_argument(
            "target", nargs="?", default="all", metavar="ARM|PROVIDER", help="default: all"
        )
    command("retry", "forget a goal's failures and spend, and try it again", "retry gauss-sum").add_argument(
        "goal", metavar="GOAL"
    )
    store = command("store", "look after the store", "store move")
    summary = "move this host's SQLite store into the PostgreSQL database that store.url names"
    command("move", summary, "store move", under=store.add_subparsers(dest="subcommand", required=True, metavar="move"))
    command("doctor", "check the set-up without spending, and give the fix for each failure", "doctor")
    command("drain", "finish the running work, then stop the daemon", "drain")
    command("reload", "apply the configuration file to the running daemon", "reload")
    return parser
