"""Delimited text. `docs/files.md` states the rules that these modules follow.

Each builds on those above it:

    source          bytes from a file, a pipe or an archive, as UTF-8
    cells, rows     what a cell holds, and lines split into cells
    body            what the rows of data look like
    delimiter       which mark separates the cells
    head            the first rows, held against the body
    settings        which of them are settings, and so where the data starts
    names           which of them names the columns
    heading         those two together
    layout          the heading, the decimal mark and the columns of numbers
    lines, footer   where a block of rows ends, and what stands below the data
    asides          comments and repeated headings among the data
    parser          a block of rows as numbers
    table           the whole, as a `Table`
"""
