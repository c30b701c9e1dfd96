/-! Each proved goal has a module of its own beside this one. -/
