"""Removes the noise from samples as they arrive."""
