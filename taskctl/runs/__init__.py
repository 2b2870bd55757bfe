"""Every start of a task is a run. These are its rules, the same for woken agents, claims and workers."""
