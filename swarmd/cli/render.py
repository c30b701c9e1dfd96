"""Reports as text for a terminal."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from swarmd.runtime.reports import Report, duration

# Only annotations name these, so `swarmd status` never loads them.
lazy from swarmd.control import reports
lazy from swarmd.store.runs import RunRow

Rows = Sequence[Sequence[object]]


def as_text(command: str, report: Report) -> str:
    lines = RENDERERS[command](report) if command in RENDERERS and report else [str(report.get("message", ""))]
    skipped = cast("reports.BaseReport", report).get("dry_run", ())
    return printable("\n".join([*(f"would {each}" for each in skipped), *lines]))


def printable(text: str) -> str:
    """The text less control characters, so that other people's words cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def table(rows: Rows, indent: str = "") -> list[str]:
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


def section(title: str, rows: Rows, most: int = 8) -> list[str]:
    """A titled table, which is left out when it has no rows."""
    if not rows:
        return []
    more = [f"  and {len(rows) - most} more"] if len(rows) > most else []
    return ["", title, *table(rows[:most], "  "), *more]


def moment(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))


def ahead(verb: str, until: float | None, now: float) -> str:
    return f" ({verb} in {duration(until - now)})" if until else ""


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count or status == "open")


def status(report: reports.StatusReport) -> Iterator[str]:
    yield f"{'healthy' if report['healthy'] else 'UNHEALTHY'}: agent {report['agent']}"
    yield ""
    yield from table(list(_arms(report)), "  ")
    yield ""
    yield from table(list(_totals(report)), "  ")
    yield from _details(report)


def _arms(report: reports.StatusReport) -> Iterator[tuple[str, str, str]]:
    for name, arm in report["arms"].items():
        next_look = ahead("looks again", arm["until"], report["now"]) if arm["state"] == "waiting" else ""
        yield name, arm["state"], arm["reason"] + next_look


def _totals(report: reports.StatusReport) -> Iterator[tuple[str, str]]:
    if report["pool"]:
        yield "pool", f"{counted(report['pool'])} at {report['commit'][:10]}"
    elif "lanes" not in report:
        yield "pool", "not fetched yet"
    yield "workers", f"{len(report['running'])} of {report['workers']} busy"
    if spend := report.get("spend"):
        usd, tokens, runs = spend["usd"], spend["tokens"], spend["runs"]
        used = f"${usd['used']:.2f} of ${usd['cap']:.2f}, {tokens['used']:,} of {tokens['cap']:,} tokens"
        yield "24 h spend", f"{used}, {runs['used']} of {runs['cap']} paid runs"
    if forge := report["forge"]:
        line = f"{forge['requests']} requests sent"
        if forge["remaining"] is not None:
            line += f", {forge['remaining']} left"
        if forge["paused_until"]:
            line += f"; {forge['reason']}{ahead('resumes', forge['paused_until'], report['now'])}"
        yield "forge", line
    if "store_error" in report:
        yield "store", report["store_error"]


def _details(report: reports.StatusReport) -> Iterator[str]:
    running = [(work["lane"], work["subject"], duration(work["seconds"]), work["stage"]) for work in report["running"]]
    yield from section("running", running, most=16)
    lanes = [
        (name, f"{lane['running']} of {lane['cap']} running, {lane['queued']} queued")
        for name, lane in report.get("lanes", {}).items()
    ]
    yield from section("lanes", lanes)
    waiting = [(job["id"], job["subject"], job["reason"]) for job in report.get("waiting", ())]
    yield from section("waiting jobs", waiting)
    paused = [
        (name, provider["reason"] + ahead("resumes", provider["until"], report["now"]))
        for name, provider in report.get("providers", {}).items()
        if provider["state"] != "ready"
    ]
    yield from section("providers", paused)
    yield from section("not on main yet", [(each["subject"], each["reason"]) for each in report.get("unpublished", ())])
    hosts = [
        (host["agent"], host["state"], f"{duration(host['silent_seconds'])} ago", host["doing"])
        for host in report.get("hosts", ())
    ]
    yield from section("hosts", hosts, most=1000)
    yield from section("unreadable records", [(each["path"], each["reason"]) for each in report["invalid"]])


def goals(report: reports.GoalsReport) -> Iterator[str]:
    yield f"{counted(report['counts'])} at {report['commit'][:10]}"
    yield from (f"unreadable: {each['path']}: {each['reason']}" for each in report["invalid"])


def new_goals(report: reports.NewGoalsReport) -> Iterator[str]:
    added, reason = report["added"], report.get("reason")
    yield from (f"refused {each['id']}: {each['reason']}" for each in report["refused"])
    yield from (f"check {each['id']}: {each['reason']}" for each in report.get("warnings", ()))
    if added or report["refused"] or not reason:
        line = f"{'would add' if 'dry_run' in report else 'added'} {len(added)} goal(s)"
        if report["pulls"]:
            line += " in " + ", ".join(f"#{number}" for number in report["pulls"])
        if 0 < len(added) <= 50:
            line += f": {', '.join(added)}"
        yield line
    if reason:
        yield reason


def prove(report: reports.ProveReport) -> Iterator[str]:
    yield f"{report['proved']} proved, {report['split']} split, {report['failed']} failed, {report['skipped']} skipped"
    yield report["reason"]


def run(report: reports.RunSummary) -> Iterator[str]:
    if set(report["arms"]) == {"maintain"}:
        yield f"Stopped after {duration(report['seconds'])}: {report['arms']['maintain']}."
        return
    sourced = f"sourced {report['sourced']} in {report['cycles']} cycle(s)"
    yield f"Proved {report['proved']} goal(s) and {sourced}, in {duration(report['seconds'])}."
    yield from table([("pool", counted(report["pool"])), *report["arms"].items()], "  ")


def verify(report: reports.VerifyReport) -> Iterator[str]:
    yield "sound" if report["sound"] else f"refused: {report['reason']}"


def explain(report: reports.ExplainReport) -> Iterator[str]:
    next_try = moment(report["next_try"]) if report["next_try"] else ""
    rows = [("because", report["reason"]), ("released by", report["release"]), ("next try", next_try)]
    yield f"{report['subject']}: {report['state']}"
    yield from table([row for row in rows if row[1]], "  ")


def runs(report: reports.RunsReport) -> Iterator[str]:
    if not report["runs"]:
        yield "no runs"
        return
    heading = ["run", "started", "task", "subject", "provider", "outcome", "took", "cost", "tokens"]
    yield from table([heading, *map(_run_row, report["runs"])])
    if "transcript" in report:
        yield ""
        yield report["runs"][0]["detail"] or ""
        yield report["transcript"] or "(there is no transcript on this host)"


def _run_row(run: RunRow) -> list[object]:
    usd = run["charged_usd"] or run["usd"]
    took = duration(run["ended_at"] - run["started_at"]) if run["ended_at"] else ""
    names = [run["id"][-8:], moment(run["started_at"]), run["task"], run["subject"], run["provider"]]
    return [
        *names,
        run["outcome"] or "running",
        took,
        f"${usd:.2f}" if usd else "",
        run["tokens"] or run["charged_tokens"] or "",
    ]


def doctor(report: reports.DoctorReport) -> Iterator[str]:
    for check in report["checks"]:
        yield f"{'ok  ' if check['ok'] else 'FAIL'}  {check['name']}: {check['detail']}"
        if not check["ok"]:
            yield f"      fix: {check['fix']}"


def job_check(report: reports.JobCheckReport) -> Iterator[str]:
    yield f"valid: intent {report['intent']}, lane {report['lane']}"


def job_list(report: reports.JobListReport) -> Iterator[str]:
    if not report["jobs"]:
        yield "no jobs yet"
        return
    columns = ("id", "subject", "intent", "lane", "state", "reason")
    yield from table([columns, *([job.get(column) for column in columns] for job in report["jobs"])])


def job_show(report: reports.JobShowReport) -> Iterator[str]:
    keys = ("id", "subject", "intent", "lane", "mode", "state", "reason", "attempts")
    rows = [(key, report.get(key)) for key in keys]
    rows.append(("may", ", ".join(report["may"]) or "write nothing"))
    if review := report["review"]:
        rows.append(("review", f"{review['verdict']} {review['head'][:10]}: {review['summary']}"))
        rows += [("finding", finding) for finding in review["findings"]]
    yield from table(rows)
    yield from report["log"]


# By command. A report comes through a socket, so only this table knows which shape it has.
RENDERERS: dict[str, Callable[[Any], Iterator[str]]] = {
    "status": status,
    "goals": goals,
    "goals_add": new_goals,
    "source": new_goals,
    "prove": prove,
    "run": run,
    "verify": verify,
    "explain": explain,
    "runs": runs,
    "doctor": doctor,
    "job_check": job_check,
    "job_list": job_list,
    "job_show": job_show,
}
