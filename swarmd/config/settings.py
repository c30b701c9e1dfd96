"""Every setting, with its default."""

from itertools import filterfalse
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from swarmd.config.fields import Cap, FilePath, Id, Login, RepoName, RepositoryUrl, Secret, Section, is_remote
from swarmd.runtime.files import default_cache

PROTECTED_LABELS = ["security", "beta-blocker", "release-blocker", "maintainer"]


class RepoSettings(Section):
    url: RepositoryUrl
    branch: str | None = None  # default: the repository's own default
    poll_seconds: PositiveFloat = 10
    land: Literal["auto", "direct", "pr", "queue"] = "auto"
    claims: bool = True


class ForgeSettings(Section):
    kind: Literal["github", "gitea"]
    api_url: str = ""  # default, like `repo`: from repo.url
    repo: RepoName
    token: Secret | None = None
    app_id: str | int | None = None
    installation_id: int | None = None
    app_key: Secret | None = None
    allow: list[RepoName] = []  # empty: the configured repository, and its forks that invite a repair
    deny: list[RepoName] = []

    def may_write(self, repo: str) -> bool:
        return repo.lower() not in map(str.lower, self.deny) and repo.lower() in map(str.lower, self.allow or [repo])

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        app = [self.app_id, self.installation_id, self.app_key]
        if not (self.token and not any(app)) and not (all(app) and not self.token and self.kind == "github"):
            raise ValueError("give token, or for a GitHub App all of app_id, installation_id and app_key")
        if not self.api_url.startswith(("http://", "https://")):
            raise ValueError("api_url must be an http or https address")
        return self


class ForkSettings(Section):
    upstream: RepoName | None = None  # set: repo.url is a fork of this repository
    upstream_url: RepositoryUrl | None = None  # default: beside repo.url
    shards: PositiveInt = 8
    max_waiting: PositiveInt = 5


class IdentitySettings(Section):
    agent: Id | None = None
    solver: Login | None = None
    name: str | None = None
    email: str | None = None
    allow_other_solver: bool = False


class ProveSettings(Section):
    enabled: bool = True
    providers: Annotated[list[Id], Field(min_length=1)] = ["tactics"]
    workers: PositiveInt = 2
    attempts: PositiveInt = 3
    seconds: PositiveFloat = 1800
    model: str | None = None
    effort: str | None = None
    rounds: PositiveInt = 3
    claim_seconds: Annotated[int, Field(ge=600, le=86400)] = 7200
    salvage_seconds: NonNegativeFloat = 20
    decompose: bool = True
    recovery: bool = True
    lessons: bool = True


class SourcingSettings(Section):
    enabled: bool = True
    provider: Id = "backlog"
    theme: str | None = None
    max_goals: Annotated[int, Field(ge=1, le=50)] = 10
    seconds: PositiveFloat = 2400
    cycles_per_day: PositiveInt = 12
    ignore_unworkable: bool = False


class DispatchSettings(Section):
    limit: PositiveInt = 10
    others: bool = True  # also open pull requests for other agents' queue branches
    governor: bool = True
    freeze: bool = False
    max_open_proofs: Cap = 40
    max_ci_runs: Cap = 8
    max_in_flight: Cap = 25


class LeanSettings(Section):
    library: str = "library"
    prefix: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*(\.\w+)*$")] = "Unsorry"
    target: str = "UnsorryLibrary"
    cache_command: list[str] | None = None  # default: Mathlib's, where the manifest has it
    packages_from: FilePath | None = None
    seconds: PositiveFloat = 600
    memory_mb: PositiveInt | None = None  # default: by whether the project has Mathlib
    host_memory_mb: PositiveInt | None = None  # default: four fifths of the host's


class BudgetSettings(Section):
    run_usd: PositiveFloat = 5
    goal_usd: PositiveFloat = 20
    day_usd: PositiveFloat = 50
    run_tokens: PositiveInt = 2_000_000
    goal_tokens: PositiveInt = 8_000_000
    day_tokens: PositiveInt = 20_000_000
    goal_runs: PositiveInt = 12
    day_runs: PositiveInt = 100


class DiskSettings(Section):
    min_free_mb: NonNegativeInt = 1024
    transcripts_mb: PositiveInt = 512
    workspace_mb: PositiveInt = 8192
    cache_mb: PositiveInt = 20480


class StoreSettings(Section):
    url: str | None = None  # default: SQLite in the state folder
    password: Secret | None = None
    lease_seconds: PositiveFloat = 90


class HttpSettings(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None  # unset: no server
    host: str = "127.0.0.1"


class Schedule(Section):
    every_seconds: Annotated[float, Field(ge=60)]
    job: FilePath | None = None  # unset: review each open pull request that has no current review


class MaintainSettings(Section):
    provider: Id
    prefix: Annotated[str, StringConstraints(pattern=r"^[/@!]?[\w.-]{1,40}$")] = "/swarmd"
    merge: bool = False
    close: bool = False
    review_pulls: bool = False
    setup: str | None = None
    lock_files: list[Annotated[str, StringConstraints(pattern=r"^(\.?\w[\w.-]*/)*\.?\w[\w.-]*$")]] = []
    validation: list[str] = []
    validation_is_check: bool = False
    readable: list[FilePath] = []
    ignored_checks: list[str] = []
    protected_labels: list[str] = PROTECTED_LABELS
    protected_paths: list[str] = [".github/*", ".gitea/*", ".forgejo/*", ".gitmodules", "CODEOWNERS", "*/CODEOWNERS"]
    labels: list[str] = ["bug", "duplicate", "enhancement", "question"]
    max_files: PositiveInt = 8
    seconds: PositiveFloat = 1800
    command_seconds: PositiveFloat = 900
    attempts: PositiveInt = 3
    repairs: PositiveInt = 5
    wait_seconds: PositiveFloat = 7 * 86400
    turn_seconds: PositiveFloat = 2 * 3600
    max_live_workers: PositiveInt | None = None
    schedules: list[Schedule] = []
    webhook_port: Annotated[int, Field(ge=0, le=65535)] | None = None  # unset: no listener
    webhook_host: str = "127.0.0.1"
    webhook_secret: Secret | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.webhook_port is not None and not self.webhook_secret:
            raise ValueError("webhook_port needs webhook_secret")
        if self.validation_is_check and not any(map(str.strip, self.validation)):
            raise ValueError("validation_is_check needs validation commands")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(extra="forbid", frozen=True, env_prefix="SWARMD_", env_nested_delimiter="__")

    state_dir: FilePath = Field(Path("state"), validate_default=True)
    cache_dir: FilePath | None = None
    prompts_dir: FilePath | None = None
    sandbox: bool = True
    workers: PositiveInt | None = None
    repo: RepoSettings
    forge: ForgeSettings | None = None
    fork: ForkSettings = ForkSettings()
    identity: IdentitySettings = IdentitySettings()
    prove: ProveSettings = ProveSettings()
    sourcing: SourcingSettings = SourcingSettings()
    dispatch: DispatchSettings = DispatchSettings()
    lean: LeanSettings = LeanSettings()
    budget: BudgetSettings = BudgetSettings()
    disk: DiskSettings = DiskSettings()
    store: StoreSettings = StoreSettings()
    http: HttpSettings = HttpSettings()
    maintain: MaintainSettings | None = None
    providers: dict[Id, dict[str, Any]] = {}  # each kind checks its own keys
    file: Path = Path("config.toml")

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, init_settings: Any, *_: Any, **__: Any) -> Any:
        return (init_settings,)  # `load` merges the variables itself, ahead of the defaults it derives

    @model_validator(mode="after")
    def _has_a_way_to_land(self) -> Self:
        if self.forge is None and self.repo.land != "direct":
            if self.repo.land != "auto":
                raise ValueError(f'repo.land: "{self.repo.land}" needs a [forge] section')
            if is_remote(self.repo.url):
                raise ValueError('repo.land: a remote repository needs a [forge] section, or land = "direct"')
        if self.fork.upstream and (self.forge is None or self.repo.land in ("direct", "queue")):
            raise ValueError('fork.upstream: a fork needs a [forge] section and lands by "pr"')
        if self.fork.upstream and self.swarm_url == self.repo.url:
            raise ValueError("fork.upstream_url: give it, since repo.url does not contain forge.repo")
        if self.forge:
            for name in filterfalse(self.forge.may_write, (self.forge.repo, self.fork.upstream or self.forge.repo)):
                raise ValueError(f"forge.allow, forge.deny: they forbid writing to {name}")
        return self

    @field_validator("prompts_dir")
    @classmethod
    def _is_a_folder(cls, folder: Path | None) -> Path | None:
        if folder and not folder.is_dir():
            raise ValueError(f"there is no folder {folder}")
        return folder

    @model_validator(mode="after")
    def _can_maintain(self) -> Self:
        if self.maintain and (self.forge is None or self.fork.upstream):
            raise ValueError("maintain: it needs a [forge] section, and does not work from a fork")
        if self.maintain and self.uses_lean and self.worker_budget < 2:
            raise ValueError("workers: proving and maintaining together need at least 2")
        if self.maintain and (self.maintain.max_live_workers or 1) > self.worker_budget:
            raise ValueError(f"maintain.max_live_workers: it must be from 1 to workers, which is {self.worker_budget}")
        return self

    @property
    def cache(self) -> Path:
        return self.cache_dir or default_cache()

    @property
    def scratch(self) -> Path:
        """The folder for work in progress, which each start empties."""
        return self.state_dir / "work"

    @property
    def own_repo(self) -> str:
        """The repository that swarmd pushes to, as the forge names it."""
        return self.forge.repo if self.forge else ""

    @property
    def worker_budget(self) -> int:
        return self.workers or max(4, self.prove.workers + 1)

    @property
    def uses_lean(self) -> bool:
        return self.prove.enabled or self.sources

    @property
    def only_maintains(self) -> bool:
        return bool(self.maintain) and not self.uses_lean

    @property
    def sources(self) -> bool:
        return self.sourcing.enabled and not self.fork.upstream

    @property
    def lands_directly(self) -> bool:
        return self.repo.land == "direct" or self.forge is None

    @property
    def swarm_forge(self) -> ForgeSettings | None:
        return self.forge and self.forge.model_copy(update={"repo": self.fork.upstream or self.forge.repo})

    @property
    def swarm_url(self) -> str:
        """Where main and the pull requests live: upstream, for a fork."""
        if self.forge and self.fork.upstream:
            return self.fork.upstream_url or self.fork.upstream.join(self.repo.url.rsplit(self.forge.repo, 1))
        return self.repo.url
