"""What settings are made of: paths that start at the file, secrets, and errors that name the key."""

import os
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from swarmd.errors import ConfigError
from swarmd.runtime.names import ID_FORM, LOGIN_FORM, REPO_FORM
from swarmd.runtime.secrets import remember

PLAINER = {"extra_forbidden": "unknown key", "path_type": "should be a path, in quotes"}

_folder: ContextVar[Path] = ContextVar("folder of the configuration file", default=Path())


def config_folder() -> Path:
    return _folder.get().absolute()


def _from_file(path: Path) -> Path:
    return Path(os.path.normpath(config_folder() / path.expanduser()))


FilePath = Annotated[Path, AfterValidator(_from_file)]
Id = Annotated[str, StringConstraints(pattern=f"^{ID_FORM}$")]
RepoName = Annotated[str, StringConstraints(pattern=f"^{REPO_FORM}$")]
Login = Annotated[str, StringConstraints(pattern=f"^{LOGIN_FORM}$")]
Cap = Annotated[int, Field(ge=-1)]  # -1 lifts it


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, bool) and cls.model_fields[info.field_name or ""].annotation not in (bool, bool | None):
            raise ValueError("cannot be true or false")
        return value


class Secret(Section):
    """Where a secret is kept. It is read on each use, so rotating it needs no restart."""

    file: FilePath | None = None
    credential: str | None = None
    env: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.file, self.credential, self.env].count(None) != 2:
            raise ValueError("give exactly one of file, credential and env")
        return self

    @property
    def path(self) -> Path | None:
        if self.credential:
            return Path(os.environ.get("CREDENTIALS_DIRECTORY", "/run/credentials"), self.credential)
        return self.file

    def read(self) -> str:
        try:
            value = self.path.read_text("utf-8-sig") if self.path else os.environ.get(self.env or "", "")
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"cannot read the secret in {self.path}: {type(error).__name__}") from None
        if not value.strip():
            raise ConfigError(f"the secret in {self.path or f'the variable {self.env}'} is empty or missing")
        return remember(value.strip(), str(self.path or f"variable {self.env}"))

    def read_word(self) -> str:
        """For a header. An HTTP error would quote anything else, escaped and so past redaction."""
        if not re.fullmatch(r"[!-~]+", word := self.read()):
            raise ConfigError(f"the secret in {self.path or f'the variable {self.env}'} is not one word of ASCII")
        return word


def is_remote(url: str) -> bool:
    return bool(re.match(r"[^/]+:", url)) and not url.startswith("file://")


def _repository_url(url: str) -> str:
    if url.startswith("http") and "@" in urlsplit(url).netloc:
        raise ValueError("keep credentials out of the URL: give them as forge.token")
    if url.startswith("-") or not url.strip():
        raise ValueError("is neither a URL nor a path")
    return url if is_remote(url) else str(_from_file(Path(url.removeprefix("file://"))))


RepositoryUrl = Annotated[str, AfterValidator(_repository_url)]


def private_paths(value: object) -> Iterator[Path]:
    """Every secret's file and login folder in these settings, which no sandbox may show."""
    if isinstance(value, Secret) and value.path:
        yield value.path
    elif isinstance(value, BaseModel):
        for name, inner in value:
            yield from [inner] if name == "login_dir" and inner else private_paths(inner)


def validated[M: BaseModel](model: type[M], data: Mapping[str, Any], file: Path, prefix: str = "") -> M:
    """Relative paths start at `file`, which errors name with the key."""
    token = _folder.set(file.parent)
    try:
        return model(**data)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(filter(None, [prefix, *map(str, problem["loc"])]))
            cause = PLAINER.get(problem["type"], problem["msg"])
            problems.append(f"{key}: {cause}".replace("Value error, ", "").removeprefix(": "))
        raise ConfigError(f"{file}: {'; '.join(problems)}") from None
    finally:
        _folder.reset(token)
