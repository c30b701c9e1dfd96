"""A benchmark's result. Each figure stands beside a baseline or floor that was measured in the same run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    beside: str
    target: str = ""
    met: bool = True

    def __str__(self):
        verdict = self.target and ("yes" if self.met else "**no**")
        return f"| {self.measure} | {self.ours} | {self.beside} | {self.target} | {verdict} |"


HEADING = "| Measure | swarmd | Beside | Target | Met |\n|---|---|---|---|---|"
