from dataclasses import replace

import pytest

from swarmd.pool.lean_text import Lemma
from swarmd.pool.snapshot import Snapshot


@pytest.fixture
def library(scratchpad):
    """Makes a scratchpad whose library has one module for each `name=(definitions, statement, proof)`."""

    def make(**results):
        layout, files, lemmas = scratchpad.layout, {}, []
        for name, (definitions, signature, proof) in results.items():
            statement = f"theorem {name} {signature}"
            files[layout.module_path(name)] = f"{definitions}\n{statement} := {proof}\n"
            lemmas.append(Lemma(layout.module(name), name, statement))

        async def read(_snapshot, path):
            return files[path]

        return replace(scratchpad, snapshot=Snapshot(blobs=files), read=read), lemmas

    return make
