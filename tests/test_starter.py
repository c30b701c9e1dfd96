from pathlib import Path

import swarmd
from swarmd.pool.lean_text import declarations

STARTER = Path(swarmd.__file__).parent / "starter"
FILES = [*STARTER.glob("goals/*.lean"), *STARTER.glob("candidates/*/*.lean")]


def test_each_starter_file_is_a_sentence_then_definitions_then_the_theorem_of_its_id():
    assert len(FILES) == 30
    for path in FILES:
        *definitions, theorem = declarations(source := path.read_text())
        assert source.startswith("-- ")
        assert {definition.keyword for definition in definitions} <= {"def"}
        assert (theorem.keyword, theorem.name) == ("theorem", path.stem.replace("-", "_"))


def test_no_name_is_declared_twice_so_that_all_proofs_fit_in_one_library():
    names = [declared.name for path in FILES for declared in declarations(path.read_text())]
    assert len(names) == len(set(names))
