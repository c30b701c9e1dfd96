"""Driving an agent program in a sandbox from which it can reach its model and nothing else."""
