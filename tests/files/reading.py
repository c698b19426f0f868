"""Reads a whole file, for the tests of each format."""

import numpy as np

from equiquant.files import open_table
from equiquant.files.dialect import Dialect


def read(path, columns=None, **dialect):
    table = open_table(path, Dialect(**dialect), notify=lambda message: None)
    return np.concatenate(list(table.batches(columns or table.numeric)))
