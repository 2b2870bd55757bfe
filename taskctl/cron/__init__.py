"""Schedules that create tasks or wake agents."""
