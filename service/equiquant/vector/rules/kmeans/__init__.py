"""Streaming k-means."""
