"""unsorry's format: goal files, `.aisp` records, a claims branch and house rules. Start with `source.py`."""
