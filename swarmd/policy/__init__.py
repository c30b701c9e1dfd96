"""Pure policy: budgets, backoff, the governor and lanes."""
