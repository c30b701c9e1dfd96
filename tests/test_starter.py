from pathlib import Path

import swarmd
from tests.support.lean import outline

STARTER = Path(swarmd.__file__).parent / "starter"
FILES = [*STARTER.glob("goals/*.lean"), *STARTER.glob("candidates/*/*.lean")]


async def test_each_starter_file_is_a_sentence_then_definitions_then_the_theorem_of_its_id(bare):
    assert len(FILES) == 30
    names = []
    for path in FILES:
        goal = await outline(bare, path.read_text())
        *definitions, theorem = goal.commands
        assert goal.source.startswith("-- ")
        assert {definition.keyword for definition in definitions} <= {"def"}
        assert theorem.declarations[0].name == path.stem.replace("-", "_")
        names += [command.declarations[0].name for command in goal.commands]
    assert len(names) == len(set(names)), "all proofs must fit in one library"
