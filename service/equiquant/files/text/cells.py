"""What one cell of a text table holds."""

import math
import re
from enum import Enum

MISSING = {
    spelling
    for word in ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "None", "NULL")
    for spelling in (word, word.lower(), word.upper(), word.title())
}

_SIGN = r"[-+\N{MINUS SIGN}]?"
_SPACERS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_EXPONENT = r"(?:e[-+]?|d[-+])\d+"  # Fortran writes 1.5D+02. Without its sign, 3D2 is more often a label.
_INFINITY = r"inf|infinity|\N{INFINITY}"


def _plain(decimal: str) -> str:
    bare_point = r"|\." if decimal == "." else ""  # 12. is a number, but 12, is the start of a list.
    return rf"(?:\d+(?:[{decimal}]\d+{bare_point})?|[{decimal}]\d+)(?:{_EXPONENT})?|{_INFINITY}"


def _grouped(separators: str, decimal: str) -> str:
    """Digits in thousands. Four groups with nothing after them are more often a network address."""
    groups = rf"(?:[{separators}{_SPACERS}]\d{{3}})+|(?: \d{{3}})+"
    return rf"(?!\d+(?:\.\d+){{3}}$)[1-9]\d{{0,2}}(?:{groups})(?:[{decimal}]\d+)?"


PLAIN = {mark: re.compile(rf"{_SIGN}(?:{_plain(mark)})", re.I) for mark in ".,"}
"""For each decimal mark, the numbers that have no thousands separator."""
GROUPED = {".": re.compile(_SIGN + _grouped(",", ".")), ",": re.compile(_SIGN + _grouped(".", ","))}
"""For each decimal mark, the numbers that have one."""
NUMBER = re.compile("|".join(pattern.pattern for pattern in [*PLAIN.values(), *GROUPED.values()]), re.I)
_AS_PYTHON_WRITES = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "\N{INFINITY}": "inf", "d": "e", "D": "e"})

_DAY_OR_MONTH = r"(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_STAMP = re.compile(
    rf"\[?\d+[-/:. T]\d.*|\d+[-/ ]{_DAY_OR_MONTH}.*|{_DAY_OR_MONTH}\W.*\d(?::\d\d|\d{{3}}).*", re.I | re.S
)
_FAULT = re.compile(
    r"""
      [-+]?(?:Err|ERR(?:OR)?|OVER(?:FLOW|LOAD|RANGE)?|UNDER(?:FLOW|RANGE)?|OVLD|OVF|OL|FAIL(?:ED)?|INVALID)(?:\W+\d*)?
    | \#[A-Z/0]+[!?]                                # A spreadsheet's #DIV/0!
    | [-?*]+
    | [<>~(-]\s*\d.* | \d+\.\d.* | \d+\ .*          # <0.5, 1.5V or 12 kg, but not a name such as 400nm
    """,
    re.X,
)

_PREFIXED_UNIT = r"[pnu\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}mcdhkMG]?(?:Hz|Pa|bar|mol|Wh|VA|Ohm|[smgVAWJNKSTLlΩ])"
_OTHER_UNIT = r"""
      (?i: (?:milli|micro|nano|kilo)?(?:second|sec|volt|amp|ampere|watt|ohm|meter|metre|gram|newton)s?
         | (?:deg|degrees?|°|º)\ ?[CFK]? | celsius | kelvin | hertz | percent | counts | pcs | unitless | a\.u\.
         | rpm | pp[mb] | psi[ag]? | dB[a-zµ]{0,2} | rad | min | ft | mph | lbs? | lux | mmHg
         | cfs | NTU | PSU | USD | EUR )
    | [CFh%‰$€£-] | %RH | RN | \[1\]
"""
_ONE_UNIT = rf"(?:{_PREFIXED_UNIT}|{_OTHER_UNIT})(?:\^?-?[123²³])?"
_UNIT = re.compile(rf"{_ONE_UNIT}(?:[/*·\ ]{_ONE_UNIT})*", re.X)
_BRACKETED = re.compile(r"[(\[](?![\d.,]+[)\]]).*[)\]]")
# What oscilloscopes and loggers write under the name of their first column.
_TIME_UNIT = re.compile(r"[mun\N{MICRO SIGN}]?s|TS|(?i:seconds?|sec|sequence|(?:yy|mm|dd|hh)+[-/:.](?:yy|mm|dd).*)")


class Kind(Enum):
    """Each value is how a message describes a column of such cells."""

    EMPTY = "empty"
    NUMBER = "numbers"
    STAMP = "dates or times"
    WORD = "text"


def kind_of(cell: str) -> Kind:
    if cell in MISSING:
        return Kind.EMPTY
    if NUMBER.fullmatch(cell):
        return Kind.NUMBER
    return Kind.STAMP if _STAMP.fullmatch(cell) else Kind.WORD


def is_fault(cell: str) -> bool:
    """Whether text stands in for a reading that failed, as ERR does."""
    return bool(_FAULT.fullmatch(cell))


def is_unit(cell: str) -> bool:
    return is_bracketed(cell) or bool(_UNIT.fullmatch(cell))


def is_time_unit(cell: str) -> bool:
    return bool(_TIME_UNIT.fullmatch(cell))


def is_bracketed(cell: str) -> bool:
    """Such as (V) or [m/s], but not an accountant's negative number."""
    return bool(_BRACKETED.fullmatch(cell))


def fits(cell: str, decimal: str) -> bool:
    """Whether the cell is a number under this decimal mark. 1,234 is one under both."""
    return bool(PLAIN[decimal].fullmatch(cell) or GROUPED[decimal].fullmatch(cell))


def to_number(cell: str, decimal: str, is_decimal_known: bool) -> float | None:
    """NaN for a missing value, and None for what is not a number."""
    if cell in MISSING or cell.lstrip("+-").lower() == "nan":
        return math.nan
    if not PLAIN[decimal].fullmatch(cell):
        may_be_either = not is_decimal_known and ("." in cell or "," in cell)
        if may_be_either or not GROUPED[decimal].fullmatch(cell):
            return None
        cell = re.sub(rf"[^-\N{{MINUS SIGN}}\d{decimal}]", "", cell)
    return float(cell.translate(_AS_PYTHON_WRITES))
