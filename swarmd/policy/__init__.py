"""Pure policy: budgets, the governor and lanes."""
