"""One run of a model provider in the real sandbox, without the daemon."""

import importlib
import os
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import pytest

from swarmd.config import private_paths, validated
from swarmd.providers.base import Request, Task, Workspace
from swarmd.runtime.sandbox import Sandbox
from swarmd.store.budget import Usage
from tests.support.clock import FakeClock


def provider(table):
    kind = importlib.import_module(f"swarmd.providers.{table['kind']}").PROVIDER
    return kind("mine", validated(kind.Settings, table, Path("config.toml"), "providers.mine"))


class Bench:
    def __init__(self, folder, model, sandbox):
        self.folder, self.model, self.sandbox = folder, model, sandbox
        self.transcript = []
        self.clock = FakeClock(skips=60)
        self.space = self.workspace()

    def workspace(self):
        root, private = (Path(mkdtemp(dir=self.folder)) for _ in range(2))
        return Workspace(root, root / "Proof.lean", private)

    def request(self, **changes):
        means = {"sandbox": self.sandbox, "clock": self.clock, "transcript": self.transcript.append}
        usual = Request(Task.PROVE, "goal", self.space, "Prove it.", 120, allowance=Usage(5, 1_000_000), **means)
        return replace(usual, **changes)

    async def run(self, kind, steps=None, settings=None, **changes):
        if steps is not None:
            self.model.script = lambda _ask: steps
        made = provider(self.model.table(kind, **settings or {}))
        request, secrets = self.request(**changes), [path.resolve() for path in private_paths(made.settings)]
        return await made.run(replace(request, sandbox=replace(request.sandbox, hidden=secrets)))  # as in the daemon


@pytest.fixture
async def bench(tmp_path, model, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # Whatever is meant for another host ends at the scripted server.
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, model.url)
    return Bench(tmp_path, model, await Sandbox.open())
