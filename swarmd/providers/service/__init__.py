"""Asking a model's service, for the relay and for `openai` alike: what it costs, and what its failures mean."""
