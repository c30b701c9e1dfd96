"""The docs against the product."""

import re
import shlex
import typing

import pytest
from pydantic import BaseModel

from scripts.draw_states import MACHINES, redrawn
from swarmd import config
from swarmd.cli import parser
from swarmd.providers.registry import configured, provider_class
from tests.support.lean import ROOT

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}


def page(name):
    return PAGES[ROOT / "docs" / name]


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *typing.get_args(field.annotation))
        section = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
        if section and not prefix:
            yield from keys(section, f"{name}.")
        elif name not in ("file", "providers") or prefix:
            yield prefix + name, field.default


def documented(text):
    rows = re.findall(r"^\| (`[a-z_.]+`(?:, `[a-z_.]+`)*) \| (.*?) \|", text, re.MULTILINE)
    return {key: default for names, default in rows for key in re.findall("`(.*?)`", names)}


def test_every_setting_is_documented_with_its_default_and_nothing_else_is():
    maintenance = {key: text for key, text in documented(page("maintenance.md")).items() if key.startswith("maintain.")}
    found, settings = documented(page("configuration.md")) | maintenance, dict(keys(config.Settings))
    assert sorted(found) == sorted(settings)
    for key, default in settings.items():
        if isinstance(default, bool | int | float):
            assert found[key].strip("`").replace(",", "").split()[0] == str(default).lower(), key


@pytest.mark.parametrize("kind", ["tactics", "command", "claude", "codex", "openai"])
def test_every_providers_setting_is_documented(kind):
    assert [key for key in provider_class(kind).Settings.model_fields if f"`{key}`" not in page("providers.md")] == []


def test_the_harnesss_variables_are_the_documented_ones():
    assert dict(re.findall(r"\| `UNSORRY_(\w+)` \| `(.*?)`", page("from-the-harness.md"))) == config.HARNESS_VARIABLES


def test_every_command_in_a_code_block_parses():
    lines = [
        line
        for text in PAGES.values()
        for line in re.findall(
            r"^(?:\.venv/bin/)?swarmd ([^#\n]*)",
            "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)),
            re.MULTILINE,
        )
    ]
    assert len(lines) > 10
    for line in lines:
        assert parser.build().parse_args(shlex.split(line)).command


def test_every_example_of_settings_is_valid(tmp_path):
    examples = [example for text in PAGES.values() for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL)]
    assert len(examples) > 5
    for example in examples:
        rest = '[repo]\nurl = "https://github.com/acme/proofs"\n[forge]\ntoken = { env = "TOKEN" }\n'
        (tmp_path / "config.toml").write_text(example + ("" if "[repo]" in example else rest))
        assert configured(config.load(tmp_path / "config.toml"))


def test_the_state_diagrams_are_those_of_the_tables():
    assert redrawn(page("architecture.md")) == page("architecture.md"), "run `make diagrams`"
    assert page("architecture.md").count("stateDiagram") == len(MACHINES)


def test_every_file_that_the_architecture_names_exists():
    for name in re.findall(r"`([a-z_]+/[\w/]*(?:\.py|\.lean)?)`", page("architecture.md")):
        assert (ROOT / "swarmd" / name).exists() or (ROOT / name).exists(), name


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            linked = (path.parent / target).resolve() if target else path
            headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
            assert linked.exists(), (path.name, target)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in ("", *anchors), (path.name, anchor)


def test_the_shipped_configuration_is_valid_also_with_its_examples_switched_on(tmp_path):
    text = re.sub(r"^# (?=\[|kind|token)", "", (ROOT / "config.toml").read_text(), flags=re.MULTILINE)
    (tmp_path / "config.toml").write_text(text.replace("demo/origin.git", "https://github.com/acme/proofs"))
    assert config.load(tmp_path / "config.toml").forge.repo == "acme/proofs"
    assert config.load(ROOT / "config.toml").repo.url == str(ROOT / "demo" / "origin.git")
