"""Answers about the daemon: its health, its reasons, and the socket and HTTP server that give them."""
