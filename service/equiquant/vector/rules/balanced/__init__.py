"""Equally likely cells in any dimension."""
