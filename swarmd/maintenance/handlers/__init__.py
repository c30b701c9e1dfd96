"""The steps of a job. Each does its work, and returns the `Transition` that follows."""
