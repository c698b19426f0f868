"""What the rules that move their units at every row have in common."""
