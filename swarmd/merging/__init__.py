"""What every merge must satisfy, whoever opened the pull request."""
