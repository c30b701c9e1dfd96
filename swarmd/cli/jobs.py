"""`swarmd job`: checking a file, which needs no configuration, and the reports as text."""

from collections.abc import Iterator
from typing import Any

Report = dict[str, Any]


def check(name: str, data: bytes) -> Report:
    from swarmd.jobs.file import parse_job
    from swarmd.policy.lanes import lane_of

    job = parse_job(data, name)
    return {"intent": job.intent.value, "lane": lane_of(job.intent)}


def checked(report: Report) -> Iterator[str]:
    yield f"valid: intent {report['intent']}, lane {report['lane']}"


def rows(report: Report) -> list[list[object]]:
    columns = ["id", "subject", "intent", "lane", "state", "reason"]
    return [[*columns], *([job[column] for column in columns] for job in report["jobs"])]


def facts(report: Report) -> list[tuple[str, object]]:
    review = report["review"]
    found = [(key, report[key]) for key in ("id", "subject", "intent", "lane", "mode", "state", "reason", "attempts")]
    found += [("may", ", ".join(report["may"]) or "write nothing")]
    found += [("review", f"{review['verdict']} {review['head'][:10]}: {review['summary']}")] if review else []
    return found + [("finding", finding) for finding in (review["findings"] if review else ())]
