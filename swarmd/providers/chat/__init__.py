"""Talking to a bare model, with swarmd as the agent: it runs the tools and feeds back what is wrong."""
