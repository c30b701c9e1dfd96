"""The one way out. Every write to the origin or the forge is made here."""
