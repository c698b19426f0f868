"""What all plots share."""

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"observed": "#0072b2", "noise": "#777777", "clean": "#d55e00"}
NOTHING_LEARNED = "Nothing has been learned yet."
LONGEST_LABEL = 60


def as_label(name: str) -> str:
    """A column's name on one line, short enough for an axis."""
    shown = "".join(letter if letter.isprintable() else " " for letter in name[:LONGEST_LABEL])
    return shown + "…" if len(name) > LONGEST_LABEL else shown
