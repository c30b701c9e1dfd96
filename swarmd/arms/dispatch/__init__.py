"""The dispatch arm: our own stored changes, and other agents' queue branches."""
