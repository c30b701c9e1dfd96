"""Reports as text for a terminal."""

import re
import time
from collections.abc import Callable, Iterator, Sequence

from swarmd.runtime.reports import Report, duration


def as_text(command: str, report: Report) -> str:
    lines = RENDERERS[command](report) if command in RENDERERS and report else [report.get("message", "")]
    rehearsed = [f"would {write}" for write in report.get("dry_run", ())]
    return printable("\n".join([*rehearsed, *lines]))


def printable(text: str) -> str:
    """Other people's text cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def table(rows: Sequence[Sequence[object]], indent: str = "") -> list[str]:
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def moment(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count or status == "open")


def status(report: Report) -> Iterator[str]:
    def ahead(part: Report, verb: str) -> str:
        return f" ({verb} in {duration(part['until'] - report['now'])})" if part["until"] else ""

    def section(title: str, rows: Sequence[Sequence[object]], most: int = 8) -> list[str]:
        more = [f"  and {len(rows) - most} more"] if len(rows) > most else []
        return ["", title, *table(rows[:most], "  "), *more] if rows else []

    yield f"{'healthy' if report['healthy'] else 'UNHEALTHY'}: agent {report['agent']}"
    yield ""
    yield from table(
        [
            (name, arm["state"], arm["reason"] + (ahead(arm, "looks again") if arm["state"] == "waiting" else ""))
            for name, arm in report["arms"].items()
        ],
        "  ",
    )
    facts = [("pool", f"{counted(report['pool'])} at {report['commit'][:10]}" if report["pool"] else "not fetched yet")]
    facts = facts if report["pool"] or "lanes" not in report else []
    facts.append(("workers", f"{len(report['running'])} of {report['workers']} busy"))
    if spend := report.get("spend"):
        usd, tokens, runs = (spend[unit] for unit in ("usd", "tokens", "runs"))
        used = f"${usd['used']:.2f} of ${usd['cap']:.2f}, {tokens['used']:,} of {tokens['cap']:,} tokens"
        facts.append(("24 h spend", f"{used}, {runs['used']} of {runs['cap']} paid runs"))
    if forge := report["forge"]:
        left = "" if forge["remaining"] is None else f", {forge['remaining']} left"
        pause = (
            f"; {forge['reason']}{ahead({'until': forge['paused_until']}, 'resumes')}" if forge["paused_until"] else ""
        )
        facts.append(("forge", f"{forge['requests']} requests sent{left}{pause}"))
    if "store_error" in report:
        facts.append(("store", report["store_error"]))
    yield ""
    yield from table(facts, "  ")
    running = [(work["lane"], work["subject"], duration(work["seconds"]), work["stage"]) for work in report["running"]]
    yield from section("running", running, most=16)
    lanes = report.get("lanes", {}).items()
    yield from section(
        "lanes", [(name, "{running} of {cap} running, {queued} queued".format(**n)) for name, n in lanes]
    )
    yield from section(
        "waiting jobs", [(job["id"], job["subject"], job["reason"]) for job in report.get("waiting", ())]
    )
    paused = ((name, each) for name, each in report.get("providers", {}).items() if each["state"] != "ready")
    yield from section("providers", [(name, each["reason"] + ahead(each, "resumes")) for name, each in paused])
    yield from section("not on main yet", [(each["subject"], each["reason"]) for each in report.get("unpublished", ())])
    hosts = [
        (h["agent"], h["state"], f"{duration(h['silent_seconds'])} ago", h["doing"]) for h in report.get("hosts", ())
    ]
    yield from section("hosts", hosts, most=1000)
    yield from section("unreadable records", [(each["path"], each["reason"]) for each in report["invalid"]])


def goals(report: Report) -> Iterator[str]:
    yield f"{counted(report['counts'])} at {report['commit'][:10]}"
    yield from (f"unreadable: {each['path']}: {each['reason']}" for each in report["invalid"])


def new_goals(report: Report) -> Iterator[str]:
    yield from (f"refused {each['id']}: {each['reason']}" for each in report["refused"])
    yield from (f"check {each['id']}: {each['reason']}" for each in report.get("warnings", ()))
    if report["added"] or report["refused"] or not report.get("reason"):
        where = " in " + ", ".join(f"#{number}" for number in report["pulls"]) if report["pulls"] else ""
        names = f": {', '.join(report['added'])}" if 0 < len(report["added"]) <= 50 else ""
        yield f"{'would add' if 'dry_run' in report else 'added'} {len(report['added'])} goal(s){where}{names}"
    if report.get("reason"):
        yield report["reason"]


def prove(report: Report) -> Iterator[str]:
    yield ", ".join(f"{report[verdict]} {verdict}" for verdict in ("proved", "split", "failed", "skipped"))
    yield report["reason"]


def run(report: Report) -> Iterator[str]:
    if set(report["arms"]) == {"maintain"}:
        yield f"Stopped after {duration(report['seconds'])}: {report['arms']['maintain']}."
        return
    sourced = f"sourced {report['sourced']} in {report['cycles']} cycle(s)"
    yield f"Proved {report['proved']} goal(s) and {sourced}, in {duration(report['seconds'])}."
    yield from table([("pool", counted(report["pool"])), *report["arms"].items()], "  ")


def verify(report: Report) -> Iterator[str]:
    yield "sound" if report["sound"] else f"refused: {report['reason']}"


def explain(report: Report) -> Iterator[str]:
    rows = [("because", report["reason"]), ("released by", report["release"])]
    rows.append(("next try", report["next_try"] and moment(report["next_try"])))
    yield f"{report['subject']}: {report['state']}"
    yield from table([row for row in rows if row[1]], "  ")


def runs(report: Report) -> Iterator[str]:
    def row(run: Report) -> list[object]:
        usd = run["charged_usd"] or run["usd"]
        took = duration(run["ended_at"] - run["started_at"]) if run["ended_at"] else ""
        names = [run["id"][-8:], moment(run["started_at"]), run["task"], run["subject"], run["provider"]]
        return [*names, run["outcome"] or "running", took, f"${usd:.2f}" if usd else "", run["tokens"] or ""]

    heading = ["run", "started", "task", "subject", "provider", "outcome", "took", "cost", "tokens"]
    yield from table([heading, *map(row, report["runs"])]) if report["runs"] else ["no runs"]
    if "transcript" in report:
        yield from (
            "",
            report["runs"][0]["detail"] or "",
            report["transcript"] or "(there is no transcript on this host)",
        )


def doctor(report: Report) -> Iterator[str]:
    for check in report["checks"]:
        yield f"{'ok  ' if check['ok'] else 'FAIL'}  {check['name']}: {check['detail']}"
        if not check["ok"]:
            yield f"      fix: {check['fix']}"


def job_check(report: Report) -> Iterator[str]:
    yield f"valid: intent {report['intent']}, lane {report['lane']}"


def job_list(report: Report) -> Iterator[str]:
    columns = ["id", "subject", "intent", "lane", "state", "reason"]
    rows = [[job[column] for column in columns] for job in report["jobs"]]
    yield from table([columns, *rows]) if rows else ["no jobs yet"]


def job_show(report: Report) -> Iterator[str]:
    rows = [(key, report[key]) for key in ("id", "subject", "intent", "lane", "mode", "state", "reason", "attempts")]
    rows.append(("may", ", ".join(report["may"]) or "write nothing"))
    if review := report["review"]:
        rows.append(("review", f"{review['verdict']} {review['head'][:10]}: {review['summary']}"))
        rows += [("finding", finding) for finding in review["findings"]]
    yield from (*table(rows), *report["log"])


RENDERERS: dict[str, Callable[[Report], Iterator[str]]] = {
    **{each.__name__: each for each in (status, goals, prove, run, verify, explain, runs, doctor)},
    **{each.__name__: each for each in (job_check, job_list, job_show)},
    **dict.fromkeys(("goals_add", "source"), new_goals),
}
