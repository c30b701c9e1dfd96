"""GitHub's branch protection and rulesets, as `BranchRules`."""

from collections.abc import Sequence
from typing import Any

from swarmd.forge import wire
from swarmd.forge.protocol import BranchRules, MergeMethod


def of_protection(branch: Any) -> BranchRules:
    required = branch["protection"].get("required_status_checks", {})
    if required.get("enforcement_level") == "off":
        return BranchRules()
    return BranchRules(checks=frozenset(required.get("contexts", ())))


def of_rule(rule: Any) -> BranchRules:
    parameters = rule.get("parameters", {})
    match rule["type"]:
        case "required_status_checks":
            checks = wire.names(parameters["required_status_checks"], "context")
            return BranchRules(checks=checks, needs_up_to_date=parameters["strict_required_status_checks_policy"])
        case "pull_request":
            allowed = parameters.get("allowed_merge_methods") or MergeMethod
            methods = frozenset(method for method in MergeMethod if method in allowed)
            return BranchRules(approvals=parameters["required_approving_review_count"], methods=methods)
        case "required_linear_history":
            return BranchRules(methods=frozenset(MergeMethod) - {MergeMethod.MERGE})
        case "required_signatures":
            return BranchRules(needs_signatures=True)
        case "deletion":
            return BranchRules(forbids_deletion=True)
    return BranchRules()


def together(rules: Sequence[BranchRules]) -> BranchRules:
    """What it takes to meet all of these."""
    return BranchRules(
        checks=frozenset().union(*(rule.checks for rule in rules)),
        approvals=max((rule.approvals for rule in rules), default=0),
        methods=frozenset(MergeMethod).intersection(*(rule.methods for rule in rules)),
        needs_up_to_date=any(rule.needs_up_to_date for rule in rules),
        needs_signatures=any(rule.needs_signatures for rule in rules),
        forbids_deletion=any(rule.forbids_deletion for rule in rules),
    )
