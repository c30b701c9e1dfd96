"""From `[providers.NAME]` tables to providers. A kind is the module of that name in this package."""

import importlib
import importlib.util
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from swarmd import providers
from swarmd.config import Settings, private_paths, validated
from swarmd.errors import ConfigError
from swarmd.providers.base import Provider, ProviderSettings, Task
from swarmd.runtime.names import ID_FORM
from swarmd.runtime.sandbox import Sandbox


def provider_class(kind: object) -> type[Provider[Any]] | None:
    name = f"{__package__}.{kind}"
    if not (isinstance(kind, str) and re.fullmatch(ID_FORM, kind) and importlib.util.find_spec(name)):
        return None
    return getattr(importlib.import_module(name), "PROVIDER", None)


def uses(settings: Settings) -> list[tuple[str, str, Task]]:
    """Each use of a provider: the key that names it, its name and its task."""
    found = [("prove.providers", name, Task.PROVE) for name in settings.prove.providers if settings.prove.enabled]
    if settings.sources:
        found.append(("sourcing.provider", settings.sourcing.provider, Task.SOURCE))
    if settings.maintain:
        found += [("maintain.provider", settings.maintain.provider, task) for task in (Task.REVIEW, Task.REPAIR)]
    return found


def configured(settings: Settings) -> dict[str, tuple[type[Provider[Any]], ProviderSettings]]:
    """Checks every table, used or not. A kind's own name needs no table."""
    tables: dict[str, dict[str, Any]] = {name: {} for _, name, _ in uses(settings)} | settings.providers
    found = {}
    for name, table in tables.items():
        if not (kind := provider_class(table.get("kind", name))):
            used_by = next((key for key, used, _ in uses(settings) if used == name), "")
            if name in settings.providers:
                kinds = (each.name for each in pkgutil.iter_modules(providers.__path__) if provider_class(each.name))
                raise ConfigError(f"{settings.file}: providers.{name}.kind: it must be one of {', '.join(kinds)}")
            raise ConfigError(f"{settings.file}: {used_by}: there is no [providers.{name}] section")
        found[name] = kind, validated(kind.Settings, {"kind": name} | table, settings.file, f"providers.{name}")
    for key, name, task in uses(settings):
        if task not in found[name][0].tasks:
            raise ConfigError(f"{settings.file}: {key}: {name} cannot {task}")
    return found


def sandbox_for(settings: Settings) -> Sandbox:
    """The sandbox, with the state folder, the configuration and every secret out of its sight."""
    tables = [settings, *(table for _, table in configured(settings).values())]
    secrets = [path for table in tables for path in private_paths(table)]
    return Sandbox.of(settings.sandbox, [settings.state_dir, settings.file, *secrets])


def build_providers(settings: Settings) -> dict[str, Provider[Any]]:
    """The providers that are in use, by name. Raises `ConfigError` for one that cannot work."""
    used = {name for _, name, _ in uses(settings)}
    return {name: kind(name, table) for name, (kind, table) in configured(settings).items() if name in used}


class Providers:
    """The daemon's providers and their sandbox, which a reload replaces."""

    def __init__(self, by_name: Mapping[str, Provider[Any]], sandbox: Sandbox) -> None:
        self.by_name = by_name
        self.sandbox = sandbox

    def __getitem__(self, name: str) -> Provider[Any]:
        return self.by_name[name]

    def reload(self, settings: Settings, *, keeps_old: bool) -> None:
        """Raises `ConfigError`, and then changes nothing. Running work needs `keeps_old`, since it may ask for one."""
        new = build_providers(settings)
        self.sandbox = sandbox_for(settings)
        self.by_name = {**self.by_name, **new} if keeps_old else new
