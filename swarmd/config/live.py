"""The settings of a running daemon, which `swarmd reload` replaces."""

from swarmd.config.loading import load
from swarmd.config.settings import MaintainSettings, Settings
from swarmd.errors import ConfigError

# The daemon is wired from these, so changing one takes a restart.
FIXED = (
    *("state_dir", "cache_dir", "sandbox", "forge", "fork", "identity", "lean", "store", "http"),
    *("repo.url", "repo.branch", "repo.land", "repo.claims", "prove.enabled", "sourcing.enabled"),
    *("maintain.webhook_port", "maintain.webhook_host", "maintain.webhook_secret"),
)


class LiveSettings:
    """Read `current` at each use, and keep it no longer than one piece of work."""

    def __init__(self, settings: Settings) -> None:
        self.current = settings

    @property
    def poll_seconds(self) -> float:
        return self.current.repo.poll_seconds

    @property
    def maintain(self) -> MaintainSettings:
        """The [maintain] section. Raises `ConfigError` where there is none."""
        if self.current.maintain is None:
            raise maintenance_is_off(self.current)
        return self.current.maintain

    def read_again(self) -> Settings:
        """What the file says now. Raises `ConfigError` if that is invalid, or would take a restart."""
        old, new = self.current, load(self.current.file)
        changed = [key for key in FIXED if _setting(new, key) != _setting(old, key)]
        if changed:
            raise ConfigError(f"{old.file}: changing {', '.join(changed)} takes a restart")
        return new

    def adopt(self, settings: Settings) -> None:
        self.current = settings


def maintenance_is_off(settings: Settings) -> ConfigError:
    return ConfigError(f"{settings.file}: maintenance is off, since there is no [maintain] section")


def _setting(settings: Settings, key: str) -> object:
    """The value under a dotted key. It is None in an absent section, so adding or removing one counts as a change."""
    section, _, name = key.rpartition(".")
    return getattr(getattr(settings, section) if section else settings, name, None)
