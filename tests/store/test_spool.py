from swarmd.store.spool import Proposal, Spool


async def test_what_the_disk_refused_is_kept_and_written_once_it_can_be(tmp_path):
    (obstacle := tmp_path / "prove").touch()
    spool, proposal = Spool(tmp_path), Proposal("run", "model", "a proof")
    await spool.put("prove", "goal", proposal)
    await spool.flush()
    assert await spool.get("prove", "goal") == proposal
    obstacle.unlink()
    await spool.flush()
    assert await Spool(tmp_path).get("prove", "goal") == proposal
