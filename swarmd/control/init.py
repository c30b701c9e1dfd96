"""`swarmd init`: a local swarm to try things on, or a configuration for a repository that exists."""

import json
import shlex
import time
from pathlib import Path
from typing import Any

from swarmd.config import LeanSettings, RepoSettings, forge_defaults, is_remote, validated
from swarmd.control.reports import InitReport
from swarmd.errors import ConfigError, Outage
from swarmd.git.file_tree import FileTree
from swarmd.git.local_origin import remedy_for_checkout
from swarmd.git.mirror import Mirror
from swarmd.git.repository import Author, Draft, Repository
from swarmd.goals.unsorry import candidates, new_records
from swarmd.goals.unsorry.paths import CANDIDATES
from swarmd.lean.lake import PINS, Library, has_project, name_parts
from swarmd.lean.projects import Projects
from swarmd.lean.service import open_lean
from swarmd.lean.toolchain import find_toolchain
from swarmd.providers.prompting import templates
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import default_cache, scratch_folder
from swarmd.runtime.logs import log
from swarmd.runtime.sandbox import Sandbox

STARTER = Path(__file__).parents[1] / "starter"
SERVICE = Path("/etc/swarmd")


async def init(
    _config: Path | None, directory: str, empty: bool, repo: str | None, maintain: bool = False
) -> InitReport:
    folder = Path(directory)
    file, origin = folder / "config.toml", folder / "origin.git"
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file; name a folder")
    for path in (file, origin):
        if path.exists():
            raise ConfigError(f"{path} exists already; choose another folder, or remove it")
    facts: dict[str, Any] = {"url": "origin.git", "forge": None, "library": None}
    if maintain:
        if not (repo and is_remote(repo)):
            raise ConfigError("--maintain: give --repo with the address of a repository on GitHub or Gitea")
        facts |= {"url": validated(RepoSettings, {"url": repo}, Path("--repo")).url, "forge": _forge(repo)}
    elif repo is None:
        await _create_origin(origin, empty)
    else:
        url = validated(RepoSettings, {"url": repo}, Path("--repo")).url
        facts = {"url": url, "forge": _forge(url), "library": await _find_library(url)}
    folder.mkdir(parents=True, exist_ok=True)
    template = templates(None).from_string((STARTER / "config.toml.jinja").read_text())
    unit = _unit_of(folder.absolute())
    facts |= {"maintain": maintain, "unit": unit, "quoted": lambda text: json.dumps(text, ensure_ascii=False)}
    file.write_text(template.render(facts), "utf-8")
    place = f"the file {SERVICE}/credentials/forge" if unit else "the variable SWARMD_TOKEN"
    steps = [f"put a token in {place}"] if facts["forge"] else []
    steps += ["put a key in ANTHROPIC_API_KEY, or choose another maintain.provider"] if maintain else []
    if repo and (remedy := await remedy_for_checkout(facts["url"])):
        steps.append(remedy)
    swarmd = f"swarmd --config {shlex.quote(str(file))}"
    adding = [f"{swarmd} goals add FILE"] if (repo or empty) and not maintain else []
    if unit:
        steps += [f"{swarmd} doctor", f"systemctl enable --now {unit}", *adding]
    else:
        steps += [*adding, f"{swarmd} run"]
    steps += ["comment `/swarmd review` on a pull request, from another account than the token's"] if maintain else []
    return {"config": str(file), "message": f"Wrote {file}. Next:\n" + "\n".join(f"  {step}" for step in steps)}


def _unit_of(folder: Path) -> str | None:
    """The shipped service that reads its configuration from this folder, if one does."""
    return "swarmd" if folder == SERVICE else f"swarmd@{folder.name}" if folder.parent == SERVICE else None


async def _create_origin(origin: Path, empty: bool) -> None:
    version = (await find_toolchain(None, default_cache(), Sandbox.of())).version
    now, project = time.time(), STARTER / "project"
    files = {str(path.relative_to(project)): path.read_bytes() for path in project.rglob("*") if path.is_file()}
    files |= {"lean-toolchain": f"leanprover/lean4:v{version}\n".encode(), ".gitignore": b".lake/\n"}
    if not empty:
        offered = (path for path in (STARTER / "candidates").rglob("*") if path.is_file())
        files |= {f"{CANDIDATES}{path.relative_to(STARTER / 'candidates')}": path.read_bytes() for path in offered}
        for path in (STARTER / "goals").glob("*.lean"):
            goal, src = candidates.from_file(path.name, path.read_bytes()), f"backlog/{path.stem}.md"
            assert isinstance(goal, candidates.Candidate)
            files[f"goals/{goal.id}.lean"] = goal.lean.encode()
            files[f"goals/{goal.id}.aisp"] = new_records.goal(goal.id, now, src=src, difficulty=2)
            files[src] = new_records.backlog_entry(goal.id, goal.description, {"Source": "swarmd's starter goals"})
    repository, author = Repository(origin.absolute()), Author("swarmd", "swarmd@localhost")
    await repository.create()
    main = await repository.commit(None, Draft("chore: start a swarm", files), author, now)
    await repository.git("update-ref", "refs/heads/main", main)


def _forge(url: str) -> dict[str, str] | None:
    """Any host but github.com is taken for Gitea, and the file says how to change that."""
    return {"kind": "gitea"} | forge_defaults(url, None) if is_remote(url) else None


async def _find_library(url: str) -> dict[str, str] | None:
    """Asks Lake which library the project builds by default."""
    sandbox = await Sandbox.open()
    async with scratch_folder() as scratch:
        mirror = Mirror(scratch / "mirror.git", url)
        try:
            await mirror.fetch()
            tree = await _pinning_files(mirror)
            if not has_project(tree.blobs, ""):
                raise ConfigError(f"{url} has no lakefile.toml or lakefile.lean at its root")
            async with open_lean(LeanSettings(), default_cache(), scratch, sandbox) as lean:
                libraries = await Projects(lean, mirror, Clock()).libraries(tree)
        except Outage as error:
            if not is_remote(url) and not mirror.main_tip:
                raise ConfigError(f"--repo: {error}") from None
            log.warning("init.unread", message=f"Could not read the project, so check [lean] yourself: {error}")
            return None
        finally:
            await mirror.close()
    if not libraries:
        raise ConfigError(f"the lakefile of {url} declares no lean_lib to put proofs in")
    return _described(min(libraries, key=lambda each: (each.globs[0].startswith("goals"), not each.is_default)))


async def _pinning_files(mirror: Mirror) -> FileTree:
    """The files of main that decide its environment."""
    if not mirror.main_tip:
        return FileTree()
    found = await mirror.changes(None, mirror.main_tip, *(f":(glob)**/{name}" for name in PINS))
    return FileTree(mirror.main_tip, {path: blob for path, blob in found.items() if blob})


def _described(library: Library) -> dict[str, str]:
    return {"library": library.folder, "prefix": ".".join(name_parts(library.globs[0])), "target": library.name}
