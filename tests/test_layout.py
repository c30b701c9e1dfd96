"""Rules of the code's own that import-linter cannot hold."""

import ast
from collections import Counter

from tests.support.lean import ROOT


def test_a_class_name_has_one_meaning():
    modules = [ast.parse(path.read_text()) for path in (ROOT / "swarmd").rglob("*.py")]
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert {name for name, count in names.items() if count > 1} == set()
