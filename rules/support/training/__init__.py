"""Gradients, optimisers, schedules and distributions."""
