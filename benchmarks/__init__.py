"""Benchmarks. Run one as `python -m benchmarks.NAME`; each figure is a ratio to a peer or floor from the same run."""

import os

# Peers and kernels alike run on one thread. This must be set before numpy loads.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
