"""From a TOML file and the variables that override it to `Settings`."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic_settings import EnvSettingsSource, SettingsError

from swarmd.config.fields import validated
from swarmd.config.settings import Settings
from swarmd.errors import ConfigError

# The shell harness's variables, without their prefix UNSORRY_, and the keys that they set.
HARNESS_VARIABLES = {
    "AGENT_ID": "identity.agent",
    "SOLVER": "identity.solver",
    "SOLVER_NAME": "identity.name",
    "SOLVER_EMAIL": "identity.email",
    "SOLVER_OK": "identity.allow_other_solver",
    "PROVIDER": "prove.providers",
    "MODEL": "prove.model",
    "EFFORT": "prove.effort",
    "ATTEMPTS": "prove.attempts",
    "WALL": "prove.seconds",
    "TTL": "prove.claim_seconds",
    "DECOMPOSE": "prove.decompose",
    "RECOVERY": "prove.recovery",
    "LESSONS": "prove.lessons",
    "SUBMIT_MODE": "repo.land",
    "DISPATCH_LIMIT": "dispatch.limit",
    "SUBMISSION_GOVERNOR": "dispatch.governor",
    "SUBMISSION_FREEZE": "dispatch.freeze",
    "MAX_OPEN_PROVE_PRS": "dispatch.max_open_proofs",
    "MAX_GATE_A_IN_FLIGHT": "dispatch.max_ci_runs",
    "MAX_GOALS_IN_FLIGHT": "dispatch.max_in_flight",
    "UPSTREAM": "fork.upstream",
    "FORK_SHARDS": "fork.shards",
    "MAX_GOALS": "sourcing.max_goals",
    "SOURCE_ON_EMPTY": "sourcing.enabled",
}


def load(file: Path) -> Settings:
    try:
        data = tomllib.loads(file.read_text("utf-8-sig"))
        data = _merged(_merged(data, _harness_values()), EnvSettingsSource(Settings)())
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}; `swarmd init DIR` writes a configuration") from None
    except SettingsError as error:
        raise ConfigError(f"a SWARMD_ variable for a list or a table must hold JSON: {error}") from None
    except ValueError as error:
        raise ConfigError(f"{file}: {error}") from None
    for reserved in (key for key in data if key == "file" or key.startswith("_")):
        raise ConfigError(f"{file}: {reserved}: unknown key")
    if isinstance(data.get("forge"), dict) and isinstance(data.get("repo"), dict):
        data["forge"] = forge_defaults(str(data["repo"].get("url", "")), data["forge"].get("kind")) | data["forge"]
    most = os.environ.get("SWARMD_MAX_LIVE_WORKERS") or os.environ.get("CLAWSWEEPER_MAX_LIVE_WORKERS")
    if most and isinstance(data.get("maintain"), dict):
        data["maintain"]["max_live_workers"] = most
    try:
        return validated(Settings, data | {"file": file.absolute()}, file)
    except ConfigError as error:
        blamed = (f"; {name} sets {key}" for name, key in _variables().items() if f" {key}: " in str(error))
        raise ConfigError(f"{error}{''.join(blamed)}") from None


def _variables() -> dict[str, str]:
    """Those that are set, with the key that each would override."""
    own = {name: name[7:].lower().replace("__", ".") for name in os.environ if name.startswith("SWARMD_")}
    harness = {f"UNSORRY_{name}": key for name, key in HARNESS_VARIABLES.items()}
    return own | {name: key for name, key in harness.items() if os.environ.get(name)}


def forge_defaults(url: str, kind: str | None) -> dict[str, str]:
    parts = re.fullmatch(r"(?:(https?)://|ssh://)?(?:[^@/]+@)?([^/:]+)(:\d+)?[:/](.*?)([^/]+/[^/]+?)(?:\.git)?/?", url)
    if not parts:
        return {}
    scheme, host, port, folder, repo = parts.groups()
    if host == "github.com":
        return {"kind": "github", "repo": repo, "api_url": "https://api.github.com"}
    site = f"{scheme}://{host}{port or ''}" if scheme else f"https://{host}"
    return {"repo": repo, "api_url": f"{site}/{folder}api/{'v3' if kind == 'github' else 'v1'}"}


def _harness_values() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, key in HARNESS_VARIABLES.items():
        if value := os.environ.get(f"UNSORRY_{name}"):
            section, field = key.split(".")
            values.setdefault(section, {})[field] = ["tactics", value] if name == "PROVIDER" else value
    return values


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = (key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict))
    return base | over | {key: _merged(base[key], over[key]) for key in both}
