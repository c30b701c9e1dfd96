import re

import pytest

from swarmd import config
from swarmd.cli.client import state_dir
from swarmd.errors import ConfigError
from swarmd.providers.registry import configured

MINIMAL = '[repo]\nurl = "origin.git"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_bytes(text.encode(errors="surrogateescape"))
        configured(settings := config.load(tmp_path / "config.toml"))
        return settings

    return load


def test_relative_paths_start_at_the_file_and_the_client_agrees(load, tmp_path):
    for text in (MINIMAL, "\ufeff\r\n" + MINIMAL.replace("\n", "  \r\n\r\n")):
        settings = load(text)
        assert settings.repo.url == str(tmp_path / "origin.git")
        assert settings.state_dir == tmp_path / "state"
        assert state_dir(str(settings.file)) == str(settings.state_dir)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (MINIMAL + "pol_seconds = 1", "repo.pol_seconds: unknown key"),
        (MINIMAL + "[prover]", "prover: unknown key"),
        ("file = 'x'\n" + MINIMAL, "file: unknown key"),
        ("prompts_dir = 'nope'\n" + MINIMAL, "prompts_dir: there is no folder"),
        ("state_dir = 5\n" + MINIMAL, "state_dir: should be a path"),
        (MINIMAL + "[providers.mine]", "kind: it must be one of backlog, claude, codex, command, openai, tactics"),
        ("", "repo: Field required"),
        (MINIMAL + "[prove]\nworkers = 0", "prove.workers: Input should be greater than 0"),
        (MINIMAL + "[prove]\nworkers = true", "prove.workers: "),
        (MINIMAL + "[budget]\nday_usd = nan", "budget.day_usd: "),
        (MINIMAL + "[sourcing]\nmax_goals = 51", "sourcing.max_goals: "),
        (MINIMAL + "[prove]\nproviders = ['mine']", "prove.providers: there is no [providers.mine] section"),
        (MINIMAL + "[providers.mine]\nkind = 'runner'", "providers.mine.kind: it must be one of"),
        (MINIMAL + "[providers.mine]\nkind = 'command'\nargv = ['x']\nnetwrok = true", "mine.netwrok: unknown key"),
        (MINIMAL + "[sourcing]\nprovider = 'tactics'", "sourcing.provider: tactics cannot source"),
        ('[repo]\nurl = "https://git.example/a/b.git"', "repo.land: a remote repository needs a [forge]"),
        ('[repo]\nurl = "https://me:hunter22@git.example/a/b"', "repo.url: keep credentials out of the URL"),
        ('[repo]\nurl = "https://github.com/a/b"\n[forge]\ntoken = "hunter22"', "forge.token: "),
        ("[repo\n", "line 1"),
        ("\udcff", "utf-8"),
    ],
)
def test_a_mistake_names_the_file_and_the_key_and_repeats_no_secret(load, text, complaint):
    with pytest.raises(ConfigError, match=rf"config\.toml: .*{re.escape(complaint)}") as raised:
        load(text)
    assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "kind", "api_url"),
    [
        ("https://github.com/acme/proofs.git", None, "https://api.github.com"),
        ("git@github.com:acme/proofs", None, "https://api.github.com"),
        ("https://git.example/acme/proofs/", "github", "https://git.example/api/v3"),
        ("http://127.0.0.1:3000/sub/acme/proofs.git", "gitea", "http://127.0.0.1:3000/sub/api/v1"),
        ("ssh://git@git.example:2222/acme/proofs.git", "gitea", "https://git.example/api/v1"),
    ],
)
def test_the_forges_address_follows_from_the_repositorys(load, url, kind, api_url):
    forge = load(
        f'[repo]\nurl = "{url}"\n[forge]\ntoken = {{ env = "T" }}\n' + (f'kind = "{kind}"' if kind else "")
    ).forge
    assert forge.api_url == api_url
    assert forge.repo == "acme/proofs"


def test_variables_override_the_file_and_swarmds_own_override_the_harnesss(load, monkeypatch):
    variables = {"UNSORRY_TTL": "900", "UNSORRY_DECOMPOSE": "0", "UNSORRY_PROVIDER": "codex", "UNSORRY_WALL": "5"}
    for name, value in (variables | {"SWARMD_PROVE__SECONDS": "7", "SWARMD_TOKEN": "not a setting"}).items():
        monkeypatch.setenv(name, value)
    prove = load(MINIMAL + "[prove]\nclaim_seconds = 600\nworkers = 5").prove
    assert prove.claim_seconds == 900
    assert prove.decompose is False
    assert prove.seconds == 7
    assert prove.workers == 5
    assert prove.providers == ["tactics", "codex"]


def test_a_secret_comes_from_a_file_a_credential_or_a_variable(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("\ufeffmade-up\r\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("TOKEN", "made-up")
    sources = ({"file": tmp_path / "token"}, {"credential": "token"}, {"env": "TOKEN"})
    assert [config.Secret(**source).read() for source in sources] == ["made-up"] * 3
    with pytest.raises(ConfigError, match="variable UNSET is empty or missing"):
        config.Secret(env="UNSET").read()


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("SWARMD_PROVE__WORKERS", "x", "SWARMD_PROVE__WORKERS sets prove.workers"),
        ("UNSORRY_TTL", "5", "UNSORRY_TTL sets prove.claim_seconds"),
        ("SWARMD_PROVE__PROVIDERS", "tactics", "must hold JSON"),
    ],
)
def test_a_bad_variable_is_blamed_rather_than_the_file(load, monkeypatch, name, value, complaint):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=complaint):
        load(MINIMAL)
