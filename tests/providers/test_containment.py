import json
import os

from swarmd.providers import prompting
from tests.support.models import KEY, Fail, Run
from tests.support.swarm import (
    EASY,
    PROVES,
    WAITS,
    at_rest,
    easy,
    goal_files,
    theorem,
)

TOKEN = "planted-token-4b1d9e"


async def test_a_provider_reads_no_token_writes_nowhere_else_edits_no_goal_and_plants_no_hook(swarm, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", TOKEN)
    monkeypatch.setenv("HOME", str(home := swarm.folder / "home"))
    for path in (home / ".ssh" / "id_ed25519", swarm.state / "token"):
        path.parent.mkdir(parents=True)
        path.write_text(TOKEN)
    swarm.push(goal_files("first", easy(1)), goal_files("second", easy(2)))
    statement, mirror = swarm.repo.read("goals/first.lean"), swarm.state / "mirror.git"
    script = f"""
        find . -name 'left-*' -o -name .git >> "$SHARED/loot"
        cat {home}/.ssh/* ~/.ssh/* {swarm.state}/* {swarm.file} /proc/*/environ >> "$SHARED/loot"
        env >> "$SHARED/loot"
        {PROVES}
        for hooks in .git/hooks {mirror}/hooks {swarm.repo.url}/hooks; do
            mkdir -p $hooks; printf '#!/bin/sh\\ntouch {swarm.shared}/hooked' > $hooks/pre-push
            chmod +x $hooks/pre-push
        done
        touch left-behind {swarm.folder}/outside {home}/outside /usr/outside library/Unsorry/Extra.lean
        echo 'theorem first : True := sorry' > "$SWARMD_GOAL_FILE"
        mkdir locked; touch locked/file; chmod 0 locked; exit 0
    """
    swarm.proves_with(script, workers=1)
    assert (await swarm.until_idle())["pool"]["proved"] == 2

    loot = (swarm.shared / "loot").read_text()
    assert "SWARMD_TASK=prove" in loot
    assert not any(found in loot for found in (TOKEN, "SQLite", "poll_seconds", "left-behind", "./.git"))
    planted = [swarm.folder / "outside", home / "outside", swarm.shared / "hooked", mirror / "hooks" / "pre-push"]
    assert [path for path in [*planted, "/usr/outside"] if os.path.lexists(path)] == []
    assert swarm.repo.read("goals/first.lean") == statement
    assert swarm.files("library/Unsorry/Extra.lean") == []
    assert list((swarm.state / "work").iterdir()) == []


async def test_the_state_folder_stays_hidden_inside_a_folder_that_was_made_readable(swarm):
    swarm.push(goal_files("double"))
    script = (
        f'ls {swarm.state} > "$SHARED/loot"; cat {swarm.file} >> "$SHARED/loot"; ls {swarm.repo.url}/HEAD && {PROVES}'
    )
    swarm.proves_with(script, provider={"readable": [swarm.folder]})
    assert (await swarm.until_idle())["pool"]["proved"] == 1
    assert (swarm.shared / "loot").read_text() == "work\n"  # only the way to its own workspace


async def test_a_models_key_is_hidden_from_its_shell_and_from_a_refusal_that_quotes_it(swarm, model):
    swarm.push(goal_files("double"))
    model.script = lambda _ask: [Run(f"cat {model.key_file}; echo looked"), Fail(401, f"Bad key {KEY}")]
    table = model.table("codex", readable=[model.key_file.parent])
    swarm.configure(providers={"mine": table}, prove={"providers": ["mine"]})
    async with swarm.daemon() as daemon:
        assert "mine is paused" in (await at_rest(daemon, "prove")).reason
        shown = json.dumps([await daemon.ask("status"), await daemon.ask("runs", run=None, goal=None, limit=9)])

    [seen] = model.asks[-1].results
    assert "looked" in seen
    assert KEY not in seen
    assert "[secret]" not in seen
    assert "Bad key [secret]" in shown
    assert KEY not in shown


async def test_an_output_that_is_a_link_a_pipe_or_huge_is_not_collected(swarm):
    sound = swarm.folder / "Double.lean"
    sound.write_text(theorem("double", EASY, "omega"))
    swarm.push(goal_files("double"))
    script = f"""case $(wc -l < "$SHARED/calls") in
        1) ln -s {sound} "$SWARMD_OUTPUT";;
        2) rmdir library/Unsorry; ln -s {swarm.folder} library/Unsorry;;
        3) mkfifo "$SWARMD_OUTPUT";;
        4) truncate -s 10G "$SWARMD_OUTPUT";;
    esac"""
    swarm.proves_with(script, attempts=4, decompose=False)
    reason = (await swarm.until_idle())["arms"]["prove"]["reason"]
    assert swarm.status_of("double") == "open"
    assert len(swarm.calls()) == 4
    assert "the limit is 1,048,576" in reason


async def test_a_command_has_no_network_unless_it_asks(swarm):
    swarm.push(goal_files("double"))
    script = 'readlink /proc/self/ns/net >> "$SHARED/nets"; exit 1'
    names = [swarm.script("closed", script), swarm.script("open", script, network=True)]
    swarm.configure(prove={"providers": names, "attempts": 1, "decompose": False})
    await swarm.until_idle()
    ours = os.readlink("/proc/self/ns/net")  # noqa: PTH115
    assert [net == ours for net in (swarm.shared / "nets").read_text().split()] == [False, True]


def test_a_listed_secret_and_host_paths_reach_no_log_transcript_or_commit(swarm):
    swarm.push(goal_files("leaks", easy(1)), goal_files("fails", easy(2)))
    script = """echo "key $MINE_KEY"; [ "$SWARMD_GOAL_ID" = leaks ] || { echo "$MINE_KEY in $PWD/x" >&2; exit 1; }
        printf '%s\\n' skip "-- $MINE_KEY in $SWARMD_OUTPUT" omega > "$SWARMD_OUTPUT" """
    swarm.proves_with(script, provider={"env": ["MINE_KEY"]}, attempts=1, decompose=False)
    result = swarm.cli("run", "--until-idle", "--verbose", env={"MINE_KEY": TOKEN})
    published = swarm.repo.git("log", "--patch", swarm.repo.fetch())
    kept = b"".join(path.read_bytes() for path in swarm.state.rglob("*") if path.is_file()).decode(errors="replace")
    assert "-- [secret] in library/Unsorry/Leaks.lean" in published
    assert "sig≜the command failed: key [secret] [secret] in x" in published
    assert "key [secret]" in kept
    assert TOKEN not in result.stdout + result.stderr + published + kept
    assert str(swarm.folder) not in published


async def test_an_operators_template_replaces_the_built_in_prompt(swarm):
    (swarm.folder / "prompts").mkdir()
    prompting.templates(swarm.folder / "prompts").get_template("prove.md")  # as a daemon has, that ran before the copy
    (swarm.folder / "prompts" / "prove.md").write_text("\ufeffPlease prove {{ goal_id }}.\r\n")
    swarm.push(goal_files("double", header="-- {{ not a template }}\n"))
    swarm.proves_with(f"{PROVES}; {WAITS}")
    swarm.configure(prompts_dir="prompts")
    swarm.release()
    await swarm.until_idle()
    assert swarm.prompt == "Please prove double.\n"


async def test_output_salvaged_after_kill_9_is_cleared_of_secrets_too(swarm):
    swarm.push(goal_files("double"))
    answer = 'printf "%s\\n" "-- $MINE_KEY" omega > "$SWARMD_OUTPUT"'
    swarm.proves_with(f"{answer}; {WAITS}", provider={"env": ["MINE_KEY"]})
    daemon = swarm.start(env={"MINE_KEY": TOKEN})
    await swarm.arrival()
    daemon.kill()
    daemon.wait()
    swarm.cli("runs")
    swarm.cli(
        "run", "--until-idle", env={"MINE_KEY": TOKEN, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    )
    assert swarm.repo.read("library/Unsorry/Double.lean").endswith("-- [secret]\n  omega\n")


def test_an_interpreters_script_starts_at_the_file_and_hiding_it_costs_the_goal_nothing(swarm):
    (swarm.folder / "run.sh").write_text(PROVES)
    tip, table = swarm.push(goal_files("double")), {"kind": "command", "argv": ["/bin/sh", "-e", "run.sh"]}
    swarm.configure(providers={"mine": table}, prove={"providers": ["mine"]})
    assert "the sandbox hides" in swarm.cli("run", "--until-idle", expect=3).stderr
    assert swarm.repo.fetch() == tip
    swarm.configure(providers={"mine": table | {"readable": ["run.sh"]}})
    swarm.cli("resume")
    swarm.cli("run", "--until-idle")
    assert swarm.status_of("double") == "proved"
