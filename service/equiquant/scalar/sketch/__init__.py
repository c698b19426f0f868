"""The quantile sketch behind the rule `mer`: knots, and the mass of the samples on and between them."""
