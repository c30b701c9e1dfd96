"""What each command does, and the socket and the web page through which the daemon is asked."""
