"""The rules of tasks: creating, moving, linking and reading them."""
