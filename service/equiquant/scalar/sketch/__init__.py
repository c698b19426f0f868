"""The quantile sketch behind the rule `mer`: knots, and the mass of the samples on and between them.

Read `knots` first, for the structure. `counting` adds samples to a sketch, and `merging` adds another sketch.
`sketches` does both for a whole channel, with the rows' `weights`, the fading and scaling of `units`, and the error
estimate of `batch_means`.
"""
