from types import SimpleNamespace

import pytest

from swarmd.runtime.saved import WORTH_SAVING, Saved


@pytest.fixture
async def saved(tmp_path):
    (tmp_path / "parser.py").write_text("one")
    saved = Saved(tmp_path / "kept", SimpleNamespace(__path__=[tmp_path]), unsaved=WORTH_SAVING)
    await saved.save({"status": "open"})
    return saved


async def test_what_was_saved_comes_back(saved):
    assert await saved.load() == {"status": "open"}


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data.replace(b"open", b"shut"), lambda _: b""])
async def test_a_damaged_file_gives_nothing(saved, damage):
    saved.path.write_bytes(damage(saved.path.read_bytes()))
    assert await saved.load() is None


async def test_a_change_to_the_code_voids_the_file_even_if_the_old_process_saves_afterwards(saved, tmp_path):
    (tmp_path / "parser.py").write_text("two")
    await saved.save({"status": "open"})
    assert await Saved(saved.path, saved.made_by).load() is None
