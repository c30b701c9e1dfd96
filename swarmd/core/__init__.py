"""What the arms have in common: the view of the repository, the workers, and the tasks that keep the host going."""
