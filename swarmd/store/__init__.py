"""What only the daemon knows: runs, spend, pauses, leases, the ledger and unpublished results."""
