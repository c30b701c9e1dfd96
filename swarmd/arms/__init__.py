"""The supervised tasks: watch, prove, source, dispatch, maintain and upkeep."""
