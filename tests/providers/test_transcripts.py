from swarmd.providers.transcripts import prune_transcripts


def test_the_oldest_transcripts_make_room(tmp_path):
    for run_id, kept in (("a", "a"), ("b", "ab"), ("c", "bc")):
        (tmp_path / f"{run_id}.log").write_bytes(bytes(400_000))
        prune_transcripts(tmp_path, budget_mb=1)
        assert sorted(path.stem for path in tmp_path.iterdir()) == list(kept)
