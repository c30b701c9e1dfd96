"""Settings: a TOML file, overridden by variables. Unknown keys are errors, and errors name the key."""

from swarmd.config.fields import FilePath, Secret, Section, config_folder, is_remote, private_paths, validated
from swarmd.config.live import LiveSettings
from swarmd.config.loading import HARNESS_VARIABLES, forge_defaults, load
from swarmd.config.settings import (
    BudgetSettings,
    DispatchSettings,
    ForgeSettings,
    IdentitySettings,
    LeanSettings,
    MaintainSettings,
    RepoSettings,
    Schedule,
    Settings,
    StoreSettings,
)

__all__ = [
    "HARNESS_VARIABLES",
    "BudgetSettings",
    "DispatchSettings",
    "FilePath",
    "ForgeSettings",
    "IdentitySettings",
    "LeanSettings",
    "LiveSettings",
    "MaintainSettings",
    "RepoSettings",
    "Schedule",
    "Secret",
    "Section",
    "Settings",
    "StoreSettings",
    "config_folder",
    "forge_defaults",
    "is_remote",
    "load",
    "private_paths",
    "validated",
]
