"""Input far past each stated limit is refused, while the daemon stays under half its size in memory."""

import json
import socket
from pathlib import Path

import pytest

from swarmd.goals.unsorry.duplicates import GoalFingerprint
from swarmd.goals.unsorry.shortlist import symbols
from swarmd.goals.unsorry.statement import closed_type
from swarmd.lean.header import header, opening_comment
from swarmd.providers.output import fenced_block
from swarmd.runtime.text import MAX_SOURCE
from tests.support.forges import git
from tests.support.swarm import candidate, easy, goal_files

HUGE_MB = 400
ROOM_MB = 200


def peak_mb(process):
    (line,) = (line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) // 1024


@pytest.mark.long
def test_a_huge_record_proof_and_output_are_refused(swarm):
    swarm.push(goal_files("floods", easy(1)), goal_files("swells", easy(2)))
    clone = swarm.folder / "clone"
    git(swarm.folder, "clone", "--quiet", swarm.repo.url, clone)
    with (clone / "goals" / "huge.aisp").open("wb") as file:
        file.truncate(HUGE_MB << 20)
    for step in (["add", "."], ["commit", "--quiet", "-m", "Huge"], ["push", "--quiet"]):
        git(clone, "-c", "core.compression=1", "-c", "core.bigFileThreshold=1m", *step)
    script = (
        f'[ "$SWARMD_GOAL_ID" = floods ] && head -c {HUGE_MB}M /dev/zero || truncate -s {HUGE_MB}M "$SWARMD_OUTPUT"'
    )
    swarm.proves_with(script, attempts=1, decompose=False)
    daemon = swarm.start()
    assert "past the limit of 524,288" in daemon.wait_for("record.invalid")["message"]
    failures = sorted(daemon.wait_for("goal.failed")["message"] for _ in range(2))
    assert "it wrote no proof" in failures[0]
    assert "the limit is 1,048,576" in failures[1]
    assert peak_mb(daemon) < ROOM_MB


def test_a_huge_webhook_is_refused(project):
    project.listen()
    daemon = project.start()
    port = daemon.wait_for("webhook.listening")["port"]
    with socket.create_connection(("127.0.0.1", port)) as channel, pytest.raises(ConnectionError):
        channel.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (HUGE_MB << 20))
        for _ in range(HUGE_MB):
            channel.sendall(bytes(1 << 20))
    assert daemon.poll() is None
    assert peak_mb(daemon) < ROOM_MB


LONG_RUNS = [" ", "\n", '"', "r#", "/-", "«", "@[", "(", "~", "1", "theorem ", "| ", "import A "]


@pytest.mark.parametrize("piece", LONG_RUNS)
def test_what_python_reads_of_a_lean_file_takes_time_in_proportion_to_its_length(piece):
    """Anything quadratic in a megabyte would pass the test's time limit many times over."""
    source = "theorem t " + piece * (MAX_SOURCE // len(piece) - 30) + "` := sorry"
    for text in (source, source.removeprefix("theorem t ")):
        assert GoalFingerprint.of(text).sha
        assert symbols(text)
        assert header(text).end < len(text)
        assert len(opening_comment(text)) <= len(text)
        assert len(closed_type(text)) <= len(text) + 4
        assert fenced_block(f"```{text}\n~~~{text}", "lean") is None


@pytest.mark.long
def test_long_and_odd_candidates_are_refused_and_the_rest_go_on(swarm):
    odd = [
        {"id": f"odd-{number}", "lean": f"theorem odd : {piece * (100_000 // len(piece))} := by\n  sorry\n"}
        for number, piece in enumerate(LONG_RUNS)
        if piece not in "«("  # Lean's own parser takes half a minute over these
    ]
    swarm.push(goal_files("done", status="archived"))
    swarm.sources_with('cat "$SHARED/offer" > "$SWARMD_OUTPUT"')
    (swarm.shared / "offer").write_text("\n".join(map(json.dumps, [*odd, candidate(3)])))
    report = swarm.cli("source", "--json").json
    assert report["added"] == ["times-3"]
    assert len(report["refused"]) == len(odd)
