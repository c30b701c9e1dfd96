"""Lean environments, compiling in the sandbox, and the verifier."""
