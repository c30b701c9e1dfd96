import os
import subprocess
import sys

import anyio
import psutil
import pytest

from swarmd.errors import ConfigError, Outage
from swarmd.runtime.process import MB, OWNER, Child, Command, Limits, LineSplitter, Stop, run
from swarmd.runtime.sandbox import Access, Sandbox
from tests.support.swarm import survivors

FOREVER = Limits(seconds=120)


@pytest.fixture(params=[True, False], ids=["sandboxed", "bare"])
async def shell(request, tmp_path):
    sandbox = await Sandbox.open(request.param)
    return lambda script, stdin=b"": sandbox.wrap(
        Command(["sh", "-c", script], {"TEST_RUN": str(tmp_path)}, tmp_path, stdin), Access(writable=[tmp_path])
    )


def with_variable(name, start):
    everyone = psutil.process_iter(["environ"])
    return [each for each in everyone if (each.info["environ"] or {}).get(name, "").startswith(start)]


@pytest.fixture
def leftovers(tmp_path):
    return lambda: survivors(with_variable("TEST_RUN", str(tmp_path)))


async def test_a_child_that_gives_its_result_but_stays_alive_is_ended_and_is_no_timeout(shell, leftovers):
    result = await run(shell("echo result; sleep 600"), FOREVER, lambda line: line == b"result")
    assert result.stop == Stop.FINISHED
    assert result.stdout == b"result\n"
    assert leftovers() == []


@pytest.mark.parametrize(
    ("script", "limits", "stop"),
    [
        ("echo begun; sleep 600", Limits(120, silence=0.4), Stop.SILENCE),
        ("while :; do echo more; sleep 0.02; done", Limits(0.4, silence=60), Stop.TIMEOUT),
    ],
)
async def test_both_deadlines_apply(shell, leftovers, script, limits, stop):
    result = await run(shell(script), limits)
    assert result.stop == stop
    assert result.ok is False
    assert leftovers() == []


async def test_every_child_gets_the_end_of_its_input(shell):
    assert (await run(shell("cat; echo ended"), FOREVER)).stdout == b"ended\n"


async def test_stopping_ends_the_whole_tree_from_term_to_kill(shell, leftovers, tmp_path):
    polite = "(trap 'touch asked; exit' TERM; echo up; while :; do sleep 0.05; done) &"
    stubborn = "trap '' TERM; setsid sleep 600 & (setsid sleep 600 &); echo up; sleep 600"
    heard = []

    def stop_once_both_are_up(line):
        heard.append(line)
        if len(heard) == 2:
            scope.cancel()

    with anyio.CancelScope() as scope:
        await run(shell(f"{polite} {stubborn}"), FOREVER, stop_once_both_are_up)
    assert leftovers() == []
    assert (tmp_path / "asked").exists()


async def test_an_exit_is_noticed_while_a_descendant_holds_the_pipes(shell, leftovers):
    result = await run(shell("setsid sleep 600 & echo done; exit 7"), FOREVER)
    assert result.stop == Stop.EXITED
    assert result.code == 7
    assert result.stdout == b"done\n"
    assert leftovers() == []


async def test_all_three_pipes_are_served_together_and_output_is_bounded(shell):
    script = "head -c 3000000 /dev/zero >&2; head -c 3000000 /dev/zero; wc -c"
    result = await run(shell(script, bytes(3_000_000)), Limits(120, output=MB))
    assert len(result.stdout) == MB
    assert len(result.stderr) == MB
    assert result.stdout.endswith(b"3000000\n")


async def test_a_child_that_never_reads_its_input_is_no_error(shell):
    assert (await run(shell("exit 0", bytes(3_000_000)), FOREVER)).ok


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_line_past_the_limit_is_dropped_and_reading_goes_on(size):
    splitter, stream = LineSplitter(limit=20), b"short\n" + b"x" * 100 + b"\n\n" + b"y" * 20 + b"\nlast"
    chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
    lines = [line for chunk in [*chunks, b""] for line in splitter.feed(chunk)]
    assert lines == [b"short", LineSplitter.DROPPED, b"", b"y" * 20, b"last"]


async def test_a_missing_program_is_an_outage():
    with pytest.raises(Outage, match="cannot start /no/such/program"):
        await run(Command(["/no/such/program"]), FOREVER)


def test_no_child_survives_kill_9_even_outside_the_sandbox():
    script = """
import anyio
from swarmd.runtime.process import *
command = Command(["sh", "-c", "(setsid sleep 600 &); echo up; sleep 600"], {"PATH": "/usr/bin:/bin"})
anyio.run(run, command, Limits(600), lambda line: print(guardian()[0], flush=True))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        marked = with_variable(OWNER, parent.stdout.readline().strip() + ".")
        parent.kill()
    assert len(marked) >= 1
    assert survivors(marked) == []


async def test_a_sandbox_that_cannot_start_says_why_and_how_to_do_without(tmp_path):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1\n")
    broken.chmod(0o755)
    with pytest.raises(ConfigError, match=r"No permissions.*`sandbox = false`"):
        await Sandbox(broken).check()


async def test_a_full_close_waits_for_the_whole_tree(tmp_path):
    slow_to_end = f"echo started; read _; head -c 100000000 /dev/zero | cksum > {tmp_path}/ended"
    child = await Child.start(Command(["setsid", "--wait", "sh", "-c", slow_to_end], {"PATH": os.defpath}))
    await child.process.stdout.receive()
    await child.close_fully()
    assert (tmp_path / "ended").read_text().endswith(" 100000000\n")
