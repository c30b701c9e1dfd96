"""What each command does, the same whether it came over the socket or runs in a daemon of its own."""
