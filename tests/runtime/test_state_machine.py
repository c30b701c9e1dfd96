import pytest

from swarmd.runtime.state_machine import Edge, StateMachine

DOOR = StateMachine([Edge(None, "shut", "built"), Edge("shut", "open", "pushed"), Edge("open", None, "gone")], str)


def test_only_the_moves_of_the_table_are_allowed():
    for source, target in (("shut", "open"), ("open", "open"), ("open", None)):
        DOOR.require(source, target)
    with pytest.raises(ValueError, match="no edge from open to shut"):
        DOOR.require("open", "shut")


def test_the_diagram_has_every_move():
    assert DOOR.diagram().split("\n    ") == [
        "stateDiagram-v2",
        "[*] --> shut: built",
        "shut --> open: pushed",
        "open --> [*]: gone",
    ]
