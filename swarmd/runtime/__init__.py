"""What every part stands on: child processes, the sandbox, time, logging and systemd."""
