"""Maintenance decisions: job files, comment commands, routing, results, guards and the merge gate. No I/O."""
