"""What an agent must answer. Only these fields carry any weight; its prose carries none."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarmd.errors import WorkError
from swarmd.maintenance.item import Verdict
from swarmd.maintenance.text import code

LowSignal = Literal[
    "unfilled_template",
    "stray_docs",
    "trivial_tests",
    "churn",
    "belongs_elsewhere",
    "unrequested_infrastructure",
    "unrelated_files",
    "spam",
    "no_evidence",
]


class BadAnswer(WorkError):
    def __init__(self, what: str, detail: str) -> None:
        """`what` is fit to be shown on the forge, while `detail` may quote a provider's error."""
        super().__init__(f"{what}: {detail}")
        self.what = what


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Finding(Shape):
    text: str = Field(min_length=1)
    path: str = ""
    line: int | None = None
    blocking: bool = True

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.path and self.line else self.path
        return (f"{code(place)}: {self.text}" if place else self.text)[:1000]


class Assessment(Shape):
    verdict: Verdict
    summary: str
    findings: list[Finding] = Field([], max_length=50)

    @property
    def blocking(self) -> tuple[str, ...]:
        return tuple(str(finding) for finding in self.findings if finding.blocking)

    @property
    def conclusion(self) -> Verdict:
        """A pass that lists a blocking finding is no pass."""
        return Verdict.NEEDS_CHANGES if self.verdict is Verdict.PASS and self.blocking else self.verdict


class Action(Shape):
    action: str = Field(description="comment, label or close")
    target: int = Field(description="the item's number")
    reason: str = Field(description="shown on the item")
    repo: str = ""
    label: str = ""
    duplicate_of: int | None = None
    low_signal: LowSignal | None = None


class RepairAnswer(Shape):
    outcome: Literal["done", "needs_human"]
    summary: str
    title: str = Field("", description="of the commit, if files were changed")
    actions: list[Action] = Field([], max_length=100)


def parse_result[S: Shape](shape: type[S], text: str) -> S:
    try:
        return shape.model_validate_json(text)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))[:80] or 'JSON'}: {each['msg']}" for each in error.errors()[:5])
        raise BadAnswer("the agent's result is invalid", "; ".join(problems)) from None
