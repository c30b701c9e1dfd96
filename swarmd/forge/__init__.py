"""Plain git, GitHub and Gitea behind one protocol."""
