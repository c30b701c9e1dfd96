"""Computes the certificates that Lean can check but not find. This runs only in a child process."""
