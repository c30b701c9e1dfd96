"""The one door out: every push and every write to the forge passes here."""
