"""From the command line to the daemon, or to a daemon of the command's own, and back to the terminal."""

import gc
import io
import json
import os
import sys
import time
from collections.abc import Sequence
from typing import Any, cast
lazy from importlib.metadata import version

from swarmd.cli import client, parser, render
from swarmd.errors import ConfigError, Outage, SwarmdError
from swarmd.runtime.reports import Report, failure
lazy from swarmd.cli import standalone
lazy from swarmd.maintenance.job_file import parse_job
lazy from swarmd.maintenance.lanes import lane_of

PATIENCE = {"status": 3.0, "explain": 60.0, "pause": 60.0, "resume": 60.0, "reload": 60.0, "runs": 60.0}
NEEDS_DAEMON = ("status", "drain", "reload")
NEEDS_NO_CONFIG = ("init", "verify")
NEVER_ASKS_DAEMON = (*NEEDS_NO_CONFIG, "run", "doctor", "store_move")
MAX_FILE = 32 << 20


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    grammar = parser.build()
    arguments = vars(grammar.parse_args(argv))
    as_json, subcommand = arguments.pop("json", False), arguments.pop("subcommand", None)
    command = "version" if arguments.pop("version", False) else arguments["command"]
    if command is None:
        grammar.print_help()
        return 2
    command += f"_{subcommand}" if subcommand else ""
    del arguments["command"]
    try:
        is_live = arguments.pop("watch", False)
        while is_live:
            print("" if as_json or not sys.stdout.isatty() else "\x1b[H\x1b[J", end="")
            show(command, answer(command, dict(arguments)), as_json)
            time.sleep(1)
        return show(command, answer(command, arguments), as_json)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        gc.freeze()  # the process is about to end, so a last collection would only cost time


def show(command: str, report: Report, as_json: bool) -> int:
    """Prints the report, and returns the exit code."""
    report = dict(report)
    code = cast(int, report.pop("exit", 0))
    if "error" in report:
        print(render.printable(f"swarmd: {report['error']}"), file=sys.stderr, flush=True)
    if as_json:
        print(json.dumps(report), flush=True)
    elif "error" not in report and (text := render.as_text(command, report)):
        print(text, flush=True)
    return code


def answer(command: str, arguments: dict[str, Any]) -> Report:
    try:
        return _answer(command, arguments)
    except (SwarmdError, OSError) as error:
        if command == "status":  # a monitor can rely on these keys
            return {"healthy": False, "arms": {}, "pool": {}, **failure(error)}
        return failure(error)


def _answer(command: str, arguments: dict[str, Any]) -> Report:
    """Gets the report from the cheapest source: this process, the running daemon, or a daemon of its own."""
    given, verbose = arguments.pop("config", None), arguments.pop("verbose", False)
    dry_run = arguments.pop("dry_run", False)
    if command == "version":
        return {"message": f"swarmd {version('swarmd')}"}
    if command == "job_check":
        return check_job(read(arguments["name"]), arguments["name"])
    if command == "job_add":
        arguments["content"] = read(arguments["name"]).decode("latin-1")
    if command == "verify":
        arguments = {role: (path, read(path)) for role, path in arguments.items()}
    if command == "goals_add":
        arguments = {"files": {path: read(path).decode("latin-1") for path in arguments["files"]}}
    config = given if command in NEEDS_NO_CONFIG else client.config_file(given)
    if command not in NEVER_ASKS_DAEMON and not dry_run:
        state = client.state_dir(config)
        reply = client.ask(state, command, arguments, PATIENCE.get(command))
        if reply is not None:
            return reply
        if command in NEEDS_DAEMON:
            raise Outage(f"the daemon is not running (there is no socket in {state})")
    gc.disable()  # while the libraries load, collecting finds nothing and takes a tenth of the time
    return standalone.execute(command, arguments, config, dry_run=dry_run, verbose=verbose)


def check_job(data: bytes, name: str) -> Report:
    job = parse_job(data, name)
    return {"intent": job.intent.value, "lane": lane_of(job.intent)}


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            data = file.read(MAX_FILE + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE:
        raise ConfigError(f"{path}: it is larger than the limit of {MAX_FILE >> 20} MB")
    return data
