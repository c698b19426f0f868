"""Maximum entropy learning on a lattice."""
