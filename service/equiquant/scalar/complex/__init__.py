"""Complex columns. Each has one codebook, but its real and imaginary *parts* are learned and denoised apart.

The parts of a radio signal can differ in offset, gain and shape, and a model of both together would take those
differences for noise.
"""
