"""A supervisor daemon that keeps a swarm of Lean provers fed and moving."""
