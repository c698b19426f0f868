"""Estimates of each noisy sample's clean value."""
