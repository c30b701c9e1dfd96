"""Scripts that use results which the swarm has proved."""

from collections.abc import Iterator, Mapping
from itertools import islice, product

from swarmd.lean.reading import Local, Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal

MAX_INSTANCES = 27


def lemma_scripts(goal: OpenGoal, facts: Mapping[str, Tree]) -> list[str]:
    """There are as many scripts for any lemmas, so that a winner can be tried with fewer."""
    introduced, _ = terms.quantified(goal.target)
    intro = f"intro {' '.join(each.name for each in introduced)}\n" if introduced else ""
    values = [each for each in (*goal.view.locals, *introduced) if each.is_value]
    general = "".join(f"have := @{name}\n" for name in facts)
    uses = "".join(use for name, fact in facts.items() for use in instances(name, fact, values))
    inductive = [each.name for each in values if each.type.head in ("Nat", "List")][:2]
    return [
        *([] if goal.has_mathlib else ["exact?"]),  # each set of imports would need an index of its own
        goal.simp_all(*facts),
        f"{intro}{uses}{goal.grind()}",
        f"{general}{goal.grind()}",
        f"{intro}solve_by_elim{terms.listed(['And.intro', *facts])}",
        f"{goal.simp_all(*facts)} <;> grind",
        f"{intro}{uses}nlinarith",
        *(f"{general}{intro}induction {name} <;> {goal.grind()}" for name in inductive),
    ]


def instances(name: str, fact: Tree, values: list[Local]) -> Iterator[str]:
    """Lines that apply a fact to those of the variables that have the right types."""
    choices = []
    for binder in terms.quantified(fact)[0]:
        fitting = [each.name for each in values if each.type.text == binder.type.text]
        if not fitting:
            break
        choices.append(fitting)
    for arguments in islice(product(*choices), MAX_INSTANCES):
        yield f"have := {' '.join([f'@{name}', *arguments])}\n"
