"""Git repositories that agents share: a worktree for each task, and landing finished work on one branch."""
