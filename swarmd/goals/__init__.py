"""Goals and changes to them, in any format. `source.py` is the port that a format implements."""
