"""The clean signal in several dimensions, as a mixture of Gaussians.

It starts from a sample of each channel's rows. If `detection` finds a signal, both are put in `coordinates` where the
noise is white. There one mixture is fitted to the noise, and another to the signal, such that their sum explains the
observed rows: extreme deconvolution (Bovy, Hogg and Roweis 2011). `em` fits a mixture, `search` chooses its components,
`model` denoises and draws rows with it, and `source` keeps it for as long as it holds.
"""
