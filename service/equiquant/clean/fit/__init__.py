"""The default method, `likelihood`: fits many shapes of clean distribution, and averages them by their evidence.

problem, weighting    Set the deconvolution out as least squares
shapes                The family of clean distributions, and the priors on it
gauss_newton          Finds the most probable parameters under one prior, with the factors of `triangular`
seeds                 Where a mixture's next component starts
model_selection       Tries the priors in turn, and weighs them
likelihood            Averages the fits, checks the result, and adds `rare_values`
intervals             Draws from the posterior
"""
