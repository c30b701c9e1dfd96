"""Redraws the state diagrams in docs/architecture.md from the tables that the code obeys."""

import re
from pathlib import Path

from swarmd.landing.states import LANDING
from swarmd.maintenance.states import JOB

PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"
MACHINES = {"landing/states.py": LANDING, "maintenance/states.py": JOB}
DIAGRAM = re.compile(r"(<!-- drawn from (\S+) -->\n```mermaid\n).*?(```)", re.DOTALL)


def redrawn(page: str) -> str:
    return DIAGRAM.sub(lambda found: f"{found[1]}{MACHINES[found[2]].diagram()}\n{found[3]}", page)


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text()))
