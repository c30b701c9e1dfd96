"""The sourcing arm: its gate and lease, one cycle, and the admission of candidates."""
