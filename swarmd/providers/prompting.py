"""Prompts are templates. A file of the same name in `prompts_dir` replaces the built-in one."""

import functools
from pathlib import Path

lazy import jinja2

from swarmd.errors import ConfigError

BUILT_IN = Path(__file__).parent / "prompts"


@functools.cache
def templates(overrides: Path | None) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([*([overrides] if overrides else []), BUILT_IN], encoding="utf-8-sig"),
        cache_size=0 if overrides else -1,  # a cached built-in would hide a copy that is added later
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(name: str, overrides: Path | None, **facts: object) -> str:
    try:
        return templates(overrides).get_template(f"{name}.md").render(**facts)
    except (jinja2.TemplateError, UnicodeError) as error:
        raise ConfigError(f"prompts_dir: {name}.md: {error}") from error
