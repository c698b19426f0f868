"""The default method, `likelihood`: fits many shapes of clean distribution, and averages them by their evidence.

problem, weighting    Set the deconvolution out as least squares
shapes                The family of clean distributions, and the priors on it
response, prediction  The bins that a mixture would fill, and their derivatives
gauss_newton          Finds the most probable parameters under one prior
seeds                 Where a mixture's next component starts
model_selection       Tries the priors in turn, and weighs them
likelihood            Averages the fits, checks the result, and adds `rare_values`
intervals             Draws from the posterior
"""
