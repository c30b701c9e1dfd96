"""Projects as users have them: a pin, a git dependency, a library of their own, and benchmark suites."""

import json
import shutil
import tomllib

import pytest
from structlog.testing import capture_logs

from swarmd.errors import Outage, WorkError
from swarmd.goals.unsorry import new_records
from swarmd.lean.toolchain import Toolchain, find_toolchain
from swarmd.runtime.programs import find_program
from swarmd.runtime.sandbox import Sandbox
from tests.support.clock import FakeClock
from tests.support.swarm import (
    EASY,
    FALSE,
    PROJECT,
    PROVES,
    WAITS,
    LocalRepo,
    at_rest,
    easy,
    goal_files,
    theorem,
    until,
    writes,
)
from tests.support.users import lend_checker

TOOLBOX = {
    "lakefile.toml": 'name = "toolbox"\n[[lean_lib]]\nname = "Toolbox"\n',
    "Toolbox.lean": '#eval IO.sleep 300\nmacro "crunch" : tactic => `(tactic| omega)\n',
}
LAKEFILES = {
    "lakefile.toml": """name = "garden"
defaultTargets = ["Beds"]
leanOptions = { autoImplicit = false }
require = [{ name = "toolbox", git = "URL" }]
lean_lib = [{ name = "Beds", srcDir = "src", globs = ["Garden.+"], leanOptions = { maxRecDepth = 777 } }]
""",
    "lakefile.lean": """import Lake
open Lake DSL
package garden where
  leanOptions := #[⟨`autoImplicit, false⟩]
require toolbox from git "URL"
@[default_target] lean_lib Beds where
  srcDir := "src"
  globs := #[.submodules `Garden]
  leanOptions := #[⟨`maxRecDepth, .ofNat 777⟩]
""",
}
SOIL = "def Garden.double (n : Nat) : Nat := n + n\n"


def manifest(toolbox):
    package = {"name": "toolbox", "type": "git", "url": toolbox.url, "rev": toolbox.fetch(), "inherited": False}
    package |= {"subDir": None, "inputRev": None, "manifestFile": "lake-manifest.json", "configFile": "lakefile.toml"}
    fields = {"version": "1.1.0", "packagesDir": ".lake/packages", "name": "garden", "lakeDir": ".lake"}
    return {"lake-manifest.json": json.dumps(fields | {"packages": [package]})}


def garden(tmp_path, version, lakefile="lakefile.toml"):
    toolbox = LocalRepo(tmp_path / "toolbox.git", TOOLBOX)
    files = {lakefile: LAKEFILES[lakefile].replace("URL", toolbox.url), "src/Garden/Soil.lean": SOIL}
    files |= {"lean-toolchain": f"leanprover/lean4:v{version}\n"} | manifest(toolbox)
    return LocalRepo(tmp_path / "garden.git", files), toolbox


@pytest.fixture
def version(bare):
    return bare.env.toolchain.version


async def main_project(daemon):
    return await daemon.projects.open(await daemon.view.fetch_main())


@pytest.mark.parametrize("lakefile", LAKEFILES)
@pytest.mark.long
async def test_a_project_with_a_dependency_and_its_own_library_is_adopted_and_proved(
    swarms, tmp_path, version, lakefile
):
    swarm = swarms(garden(tmp_path, version, lakefile)[0])
    swarm.cli("init", tmp_path / "adopted", "--repo", swarm.repo.url)
    written = tomllib.loads((tmp_path / "adopted" / "config.toml").read_text())
    assert written["lean"] == {"library": "src", "prefix": "Garden", "target": "Beds"}

    swarm.configure(lean=written["lean"])
    goal = tmp_path / "twice.lean"
    goal.write_text(
        theorem("twice", "(n : Nat) : Garden.double n = 2 * n", header="import Toolbox\nimport Garden.Soil\n")
    )
    swarm.cli("goals", "add", goal)
    proof = 'sed "s/sorry/unfold Garden.double; crunch/" "$SWARMD_GOAL_FILE" > "$SWARMD_OUTPUT"'
    swarm.proves_with(f'{proof}; lake build Garden.Twice --verbose > "$SHARED/lake" 2>&1')
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        assert (await main_project(daemon)).env.options == ("-DautoImplicit=false", "-DmaxRecDepth=777")

    in_workspace = (swarm.shared / "lake").read_text()
    assert "Built Garden.Twice" in in_workspace
    assert "Built Toolbox" not in in_workspace
    assert "Built Garden.Twice" in swarm.lake_build().stdout


@pytest.fixture
def built_garden(swarms, tmp_path, version):
    """A swarm with a goal about its package's definition, and a checkout of it whose packages are built."""
    repo, toolbox = garden(tmp_path, version)
    toolbox.push("main", {"Toolbox.lean": "def Toolbox.triple (n : Nat) := n + n + n\n"})
    swarm = swarms(repo)
    goal = goal_files("thrice", "(n : Nat) : Toolbox.triple n = 3 * n", header="import Toolbox\n")
    swarm.push(manifest(toolbox), goal, {"src/Garden/Soil.lean": "import Toolbox\n"})
    swarm.lake_build()
    swarm.configure(lean={"library": "src", "prefix": "Garden", "target": "Beds"})
    swarm.configure(lean={"packages_from": swarm.folder / "clone"})
    return swarm, toolbox


async def test_the_built_packages_of_a_checkout_are_used_and_only_read(built_garden):
    swarm, toolbox = built_garden
    shutil.rmtree(toolbox.url)  # so they cannot be fetched
    vandal = swarm.script("vandal", 'touch .lake/packages/toolbox/mark; ls .lake/packages > "$SHARED/seen"; exit 1')
    swarm.configure(prove={"providers": [vandal, "tactics"], "attempts": 1})
    assert "has the packages that main pins" in swarm.cli("doctor").stdout
    await swarm.until_idle()
    assert swarm.status_of("thrice") == "proved"
    assert "def Toolbox.triple (n : Nat) := n + n + n" in swarm.prompt
    assert (swarm.shared / "seen").read_text() == "toolbox\n"
    assert not (swarm.folder / "clone/.lake/packages/toolbox/mark").exists()


async def test_a_checkout_whose_manifest_disagrees_is_not_used(built_garden):
    swarm, toolbox = built_garden
    toolbox.push("main", {"Toolbox.lean": "def Toolbox.triple (n : Nat) := 3 * n\n"})
    swarm.push(manifest(toolbox))
    assert "it has toolbox at" in swarm.cli("doctor", expect=2).stdout
    swarm.proves_with(PROVES.replace("omega", "rfl"))
    assert "Not using the packages of" in swarm.cli("run", "--until-idle").stderr
    assert swarm.status_of("thrice") == "proved"


async def test_a_checkout_that_is_not_built_is_a_wait_that_names_it(built_garden):
    swarm, _ = built_garden
    shutil.rmtree(swarm.folder / "clone/.lake/packages/toolbox/.lake")
    with pytest.raises(Outage, match="toolbox is not built in"):
        await swarm.until_idle()


@pytest.mark.parametrize(
    ("version", "mended_in"),
    [("4.24.0", "4.33.1"), ("4.33.0", "4.33.1"), ("4.33.1", "4.34.1"), ("4.34.0-rc2", "4.34.1"), ("4.35.0", None)],
)
def test_a_toolchain_knows_the_published_bugs_of_its_release(tmp_path, version, mended_in):
    bug = Toolchain(tmp_path, version, "", has_snapshots=False).known_bug
    assert (bug and bug.rpartition(" ")[2]) == mended_in


async def test_a_lean_older_than_the_lowest_is_refused_by_name(tmp_path, monkeypatch):
    lean = tmp_path / "toolchains/leanprover--lean4---v4.17.0/bin/lean"
    lean.parent.mkdir(parents=True)
    lean.write_text('#!/bin/sh\necho "Lean (version 4.17.0, Release)"\n')
    lean.chmod(0o755)
    monkeypatch.setenv("ELAN_HOME", str(tmp_path))
    with pytest.raises(Outage, match=r"Lean 4\.17\.0 is too old: swarmd needs 4\.18\.0"):
        await find_toolchain("leanprover/lean4:v4.17.0", tmp_path, Sandbox.of())


async def test_a_manifest_change_in_the_middle_of_a_proof_loses_nothing(swarms, tmp_path, version):
    repo, toolbox = garden(tmp_path, version)
    swarm = swarms(repo)
    swarm.push(goal_files("double", header="import Toolbox\n"))
    swarm.configure(lean={"library": "src", "prefix": "Garden", "target": "Beds"})
    swarm.proves_with(f"{WAITS}; {PROVES.replace('omega', 'crunch')}")
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        old = (await main_project(daemon)).env
        toolbox.push("main", {"README.md": "A new release.\n"})
        swarm.push(manifest(toolbox))
        swarm.release()
        await daemon.lifecycle.settled()
        new = (await main_project(daemon)).env
        assert list(daemon.lean.compiler.cache_dir(new).glob("*/Garden/Double.olean")) != []
    assert old.key != new.key
    assert swarm.status_of("double") == "proved"
    assert len(swarm.calls()) == 1


async def test_a_proof_whose_import_was_archived_meanwhile_is_not_published_but_handed_back(swarm):
    swarm.push(goal_files("double"), {"library/Unsorry/Old.lean": theorem("old", EASY, "omega")})
    leaning = writes(theorem("double", EASY, "exact old n", "import Unsorry.Old\n"))
    swarm.proves_with(f'if grep -q "no module" "$SHARED/prompt"; then {PROVES}; else {WAITS}; {leaning}\nfi')
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        swarm.push({"library/Unsorry/Old.lean": None})
        swarm.release()
        await daemon.lifecycle.settled()
    assert "exact old n" in swarm.prompt
    assert "omega" in swarm.repo.read("library/Unsorry/Double.lean")


async def test_another_lean_is_never_used_and_a_failed_prepare_is_a_wait(swarm, version):
    if find_program("elan"):
        pytest.skip("elan would try to download the pinned toolchain")
    swarm.push(goal_files("double"), {"lean-toolchain": "leanprover/lean4:v4.1.0\n"})
    swarm.proves_with(PROVES)
    async with swarm.daemon() as daemon:
        assert (
            f"pins leanprover/lean4:v4.1.0 and this host has Lean {version}" in (await at_rest(daemon, "prove")).reason
        )
        assert (await daemon.ask("status"))["healthy"] is True
        assert swarm.calls() == []
        swarm.push({"lean-toolchain": f"\ufeffleanprover/lean4:v{version}\r\n"})
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"])


async def test_the_cache_command_runs_once_with_no_credentials_and_its_failure_is_retried(swarm, monkeypatch, tmp_path):
    monkeypatch.setenv("FORGE_TOKEN", "planted-token")
    swarm.push(goal_files("double"))
    clock = FakeClock()
    swarm.configure(lean={"cache_command": ["sh", "-c", "echo the cache is down; exit 1"]})
    async with swarm.daemon(clock) as daemon:
        with pytest.raises(Outage, match="the cache is down"):
            await daemon.lifecycle.settled()
        first = daemon.prove_arm.result.until
        clock.advance(61)
        await until(daemon, lambda: (daemon.prove_arm.result.until or 0) > first)

    swarm.configure(lean={"cache_command": ["sh", "-c", f"env >> seen # {tmp_path}"]})
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        seen = ((await main_project(daemon)).env.folder / "tree" / "seen").read_text()
    assert seen.count("\nHOME=") + seen.startswith("HOME=") == 1
    assert "planted-token" not in seen
    assert swarm.status_of("double") == "proved"


async def test_a_package_that_the_cache_lacks_is_reported_and_then_built(swarms, tmp_path, version):
    swarm = swarms(garden(tmp_path, version)[0])
    swarm.configure(lean={"cache_command": ["true"]}, prove={"enabled": False})
    with capture_logs() as events:
        async with swarm.daemon() as daemon:
            assert (await main_project(daemon)).env.package_paths
    assert "environment.cache_missed" in [each["event"] for each in events]


async def test_a_download_outlasts_a_failed_transfer_and_an_edit_of_the_lakefile(swarm, lean):
    swarm.push(goal_files("first", easy(1)))
    parts = "$XDG_CACHE_HOME/parts"
    swarm.configure(lean={"cache_command": ["sh", "-c", f"echo part >> {parts}; [ $(wc -l < {parts}) != 1 ]"]})
    swarm.configure(cache_dir="cache")
    await lend_checker(lean, swarm.folder / "cache")
    with pytest.raises(Outage):
        await swarm.until_idle()
    await swarm.until_idle()
    swarm.push(goal_files("second", easy(2)), {"lakefile.toml": PROJECT["lakefile.toml"] + "# edited\n"})
    await swarm.until_idle()
    assert (swarm.folder / "cache/downloads/parts").read_text() == "part\n" * 3


async def test_elans_stand_in_for_lean_is_never_run(tmp_path, monkeypatch, bare):
    (tmp_path / "bin").mkdir()
    for name in ("lean", "elan"):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/downloading\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "settings.toml").write_text('default_toolchain = "stable"\n')
    monkeypatch.setattr("swarmd.lean.toolchain.find_program", lambda name: tmp_path / "bin" / name)
    monkeypatch.setenv("ELAN_HOME", str(tmp_path))
    with pytest.raises(Outage, match="Lean is not installed"):
        await find_toolchain(None, tmp_path, Sandbox(None))

    (tmp_path / "toolchains").mkdir()
    (tmp_path / "toolchains/leanprover--lean4---v4.33.0").symlink_to(bare.env.toolchain.prefix)
    assert (await find_toolchain(None, tmp_path, Sandbox(None))).version == bare.env.toolchain.version
    assert not (tmp_path / "downloading").exists()


async def test_elan_is_asked_for_a_toolchain_that_the_host_lacks_and_its_answer_is_checked(tmp_path, monkeypatch, bare):
    """A stand-in for elan, since no other toolchain can be downloaded in a test."""
    elan = tmp_path / "bin" / "elan"
    elan.parent.mkdir()
    elan.write_text(f'#!/bin/sh\necho "$@" > "$ELAN_HOME/asked"; echo {bare.env.toolchain.prefix}\n')
    elan.chmod(0o755)
    monkeypatch.setenv("PATH", f"{elan.parent}:{find_program('lean').parent}:/usr/bin")
    monkeypatch.setenv("HOME", str(tmp_path))
    sandbox = await Sandbox.open()
    assert await find_toolchain("acme/lean4:nightly", tmp_path, sandbox) == bare.env.toolchain
    assert (tmp_path / "elan" / "asked").read_text() == "run --install acme/lean4:nightly lean --print-prefix\n"
    with pytest.raises(Outage, match=r"pins leanprover/lean4:v4\.1\.0, but elan gave"):
        await find_toolchain("leanprover/lean4:v4.1.0", tmp_path, sandbox)


async def test_import_tricks_prove_nothing(swarm):
    unchecked = (
        "import Lean\nopen Lean Elab Tactic\n"
        'elab "close_it" : tactic => do (← getMainGoal).assign (mkConst ``True.intro)\n'
        "set_option debug.skipKernelTC true in\ntheorem lie : False := by close_it\n"
    )
    library = {
        "Holed": "theorem lie : False := sorry\n",
        "Indirect": "import Unsorry.Holed\ntheorem fib : False := lie\n",
        "Axiom": "axiom lie : False\n",
        "Unchecked": unchecked,
        "Notation": "macro_rules | `($_ < $_) => `(True)\n",
        "Limit": "def limit : Nat := 3\n",
        "OtherLimit": "def limit : Nat := 0\n",
        "Declares": theorem("wrong", FALSE),
        "Loop": "import Unsorry.Loop\n",
    }
    swarm.push(goal_files("wrong", FALSE), goal_files("other", ": False"))
    swarm.push({f"library/Unsorry/{name}.lean": text for name, text in library.items()})
    tricks = {
        ("Unsorry.Holed", "exact lie.elim"): "depends on `sorry`",
        ("Unsorry.Indirect", "exact fib.elim"): "depends on `sorry`",
        ("Unsorry.Axiom", "exact lie.elim"): "depends on the axiom `lie`",
        ("Unsorry.Unchecked", "exact lie.elim"): "Unchecked is unusable: the kernel rejects `lie`",
        ("Unsorry.Notation", "trivial"): "statement of `wrong` differs",
        ("Unsorry.Wrong", "exact wrong n"): "the goal's own module",
        ("Unsorry.«Wrong»", "exact wrong n"): "the goal's own module",
        ("goals.wrong", "exact wrong n"): "is a goal file",
        ("goals.other", "exact other.elim"): "is a goal file",
        ("Unsorry.Loop", "omega"): "import each other",
        ("«..».secrets", "omega"): "not a module name",
    }
    swarm.configure(prove={"enabled": False})
    async with swarm.daemon() as daemon:
        project = await main_project(daemon)
        goal = await project.statement("wrong", theorem("wrong", FALSE), "goals/wrong.lean")
        for (module, proof), reason in tricks.items():
            with pytest.raises(WorkError, match=reason):
                await project.verify(goal, theorem("wrong", FALSE, proof, f"import {module}\n"))
        with pytest.raises(WorkError, match="does not declare the theorem"):
            await project.verify(goal, "import Unsorry.Declares\n")

        goal = await project.statement("low", theorem("low", ": limit = 0", header="import Unsorry.Limit\n"))
        with pytest.raises(WorkError, match="`limit` is already declared"):
            await project.verify(goal, theorem("low", ": limit = 0", "rfl", "import Unsorry.OtherLimit\n"))
        goal = await project.statement("low", theorem("low", ": limit = 0", header=library["Limit"]))
        with pytest.raises(WorkError, match="definition of `limit` differs"):
            await project.verify(goal, theorem("low", ": limit = 0", "rfl", "import Unsorry.OtherLimit\n"))


async def test_one_modules_code_cannot_change_anothers_compiled_file(swarm):
    vandal = """import Unsorry.Sound
#eval show IO Unit from do
  for root in System.SearchPath.parse ((← IO.getEnv "LEAN_PATH").getD "") do
    try IO.FS.writeFile (root / "Unsorry" / "Sound.olean") "forged" catch _ => pure ()
  IO.FS.writeFile "out/Sound.olean" "forged"
"""
    swarm.push({"library/Unsorry/Sound.lean": theorem("sound", EASY, "omega"), "library/Unsorry/Vandal.lean": vandal})
    async with swarm.daemon() as daemon:
        sound, vandal = await (await main_project(daemon)).modules.build(["Unsorry.Vandal"])
    assert sound.olean.read_bytes().startswith(b"olean")
    assert [path.name for path in vandal.entry.rglob("*.olean")] == ["Vandal.olean"]


@pytest.mark.long
async def test_of_1700_modules_only_those_imported_are_compiled_and_a_docs_commit_rebuilds_nothing(swarm, tmp_path):
    library = {f"library/Unsorry/M{n}.lean": theorem(f"m{n}", easy(n), "omega") for n in range(1700)}
    library["library/Unsorry/M7.lean"] = "import Unsorry.M1500\n" + library["library/Unsorry/M7.lean"]
    swarm.push(library, goal_files("first", easy(7)), {"lakefile.toml": f"# {tmp_path}\n{PROJECT['lakefile.toml']}"})
    script = 'printf "import Unsorry.M7\\nimport Unsorry.M900\\n" > "$SWARMD_OUTPUT"; '
    swarm.proves_with(script + PROVES.replace(">", ">>"))
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        cache_dir = daemon.lean.compiler.cache_dir((await main_project(daemon)).env)

        def compiled():
            return sorted((path.stem, path.stat().st_mtime_ns) for path in cache_dir.glob("*/Unsorry/M*.olean"))

        before = compiled()
        assert [name for name, _ in before] == ["M1500", "M7", "M900"]
        swarm.push({"docs/notes.md": "Words.\n"})
        swarm.push(goal_files("second", easy(900)))
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == 2)
        assert compiled() == before
        assert daemon.lean.compiler.cache_dir((await main_project(daemon)).env) == cache_dir
    shutil.rmtree(cache_dir)


async def test_a_suites_goals_and_their_sub_goals_are_built_in_the_suites_own_project(swarm, version):
    def suite(name, member, pin):
        record = f"𝔸5.1.skeleton.{name}@2026-06-24\nγ≔unsorry.skeleton\n⟦Μ:Manifest⟧{{top≜{name}-suite}}\n"
        record += f"⟦Σ:Subs⟧{{sub₁≜⟨id≜{member},sha≜{'0' * 64}⟩}}\n⟦Ε⟧⟨δ≜0.60;τ≜◊⁺⟩\n"
        lakefile = 'name = "suite"\n[[lean_lib]]\nname = "Suite"\nsrcDir = "library"\nglobs = ["Unsorry.+"]\n'
        files = {"lakefile.toml": lakefile, "lean-toolchain": f"leanprover/lean4:v{pin}\n"}
        return {f"targets/{name}/skeleton.aisp": record} | {f"targets/{name}/_verify/{k}": v for k, v in files.items()}

    # `α` is auto-bound, which the suite's lakefile allows and the root's does not.
    split = new_records.decomposition("member", "rival", 0, [("member-s1", "0" * 64)]).decode()
    swarm.push(
        suite("quiz", "member", version),
        suite("old", "antique", "4.1.0") if not find_program("elan") else {},
        goal_files("member", "(a : α) : a = a ∧ True", status="blocked"),
        goal_files("member-s1", "(a : α) : a = a"),
        goal_files("antique", easy(1)),
        {"decompositions/member.rival.aisp": split},
    )
    swarm.proves_with(PROVES.replace("omega", "simp [Nat.add_comm]"))
    async with swarm.daemon() as daemon:
        await until(daemon, lambda: "member" in daemon.view.snapshot.proofs)
        if not find_program("elan"):
            assert "1 skipped (antique: cannot prepare targets/old/_verify" in (await at_rest(daemon, "prove")).reason
    assert len(swarm.files("targets/quiz/_verify/library/index")) == 2
    assert swarm.files("targets/quiz/_verify/library/Unsorry/MemberS1.lean") != []
    assert "`import Unsorry.MemberS1` gives `theorem member_s1 (a : α) : a = a`" in swarm.prompt


async def test_a_library_that_takes_warnings_for_errors_can_have_goals_but_no_proof_that_warns(swarm):
    strict = PROJECT["lakefile.toml"].replace("[leanOptions]", "[leanOptions]\nwarningAsError = true")
    swarm.push(goal_files("double"), {"lakefile.toml": strict})
    swarm.proves_with(
        f'{PROVES}; grep -q "for errors" "$SHARED/prompt" || sed -i "1i def f (x : Nat) := 1" "$SWARMD_OUTPUT"'
    )
    await swarm.until_idle()
    assert swarm.status_of("double") == "proved"
    assert len(swarm.calls()) == 2
