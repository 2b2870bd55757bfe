"""The registry of agents, their hours and their health."""
