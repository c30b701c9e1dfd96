"""Runs the benchmarks named on the command line, or all of them, and prints one Markdown table."""

import importlib
import logging
import os
import sys

import anyio
import structlog

from benchmarks.table import HEADING

ALL = ("pool", "missed", "commands", "goal", "verify", "forge", "maintain", "fleet", "mathlib", "tactics", "salvage")


def main():
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start\n\n{HEADING}", flush=True)
    for name in sys.argv[1:] or ALL:
        for row in anyio.run(importlib.import_module(f"benchmarks.{name}").measure):
            print(row, flush=True)


if __name__ == "__main__":
    main()
