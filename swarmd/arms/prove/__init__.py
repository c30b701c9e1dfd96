"""The prove arm: the survey of goals, and a worker's way from the claim to the stored result."""
