"""From `[providers.NAME]` tables to providers. A kind is the module of that name in this package."""

import importlib
import importlib.util
import pkgutil
from typing import Any

from swarmd import providers
from swarmd.config import Settings, validated
from swarmd.errors import ConfigError
from swarmd.pool.records import ID
from swarmd.providers.base import Provider, ProviderSettings, Task


def provider_class(kind: object) -> type[Provider[Any]] | None:
    name = f"{__package__}.{kind}"
    if not (isinstance(kind, str) and ID.fullmatch(kind) and importlib.util.find_spec(name)):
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


def build_providers(settings: Settings) -> dict[str, Provider[Any]]:
    used = {name for _, name, _ in uses(settings)}
    return {name: kind(name, table) for name, (kind, table) in configured(settings).items() if name in used}
