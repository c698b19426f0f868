"""Checks of names, choices, times and records, which fail as `InvalidArgument`."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, Self, TypeVar, get_args

import pydantic

from equiquant_api.errors import InvalidArgument, LimitExceeded
from equiquant_api.limits import MAX_LABEL_VALUE, MAX_LABELS, MAX_LEVELS

Channel = Literal["observed", "noise"]
Source = Literal["observed", "noise", "clean"]
Method = Literal["likelihood", "shortcut", "cepstrum"]
Objective = Literal["entropy", "distortion"]

CHANNELS: tuple[Channel, ...] = get_args(Channel)
SOURCES: tuple[Source, ...] = get_args(Source)
METHODS: tuple[Method, ...] = get_args(Method)
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)

# Unicode's control characters, lone surrogates, and separators of lines and paragraphs.
CONTROL_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}

Choice = TypeVar("Choice", bound=str)


class Record(pydantic.BaseModel):
    """An immutable set of validated fields."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings", defer_build=True)

    @classmethod
    def checked(cls, /, **fields: Any) -> Self:
        """Build the record from a user's values, naming each field that is wrong."""
        try:
            return cls(**fields)
        except pydantic.ValidationError as error:
            raise InvalidArgument("; ".join(cls._describe(fault) for fault in error.errors()[:3])) from None

    @classmethod
    def _describe(cls, fault: Any) -> str:
        """One of pydantic's errors as a sentence."""
        if not fault["loc"]:
            return str(fault["msg"]).removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            return f"{fault['loc'][-1]} is not an option here; choose from {', '.join(cls.model_fields)}"
        return f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}, got {fault['input']!r:.80}"


def check_choice(what: str, value: object, choices: Collection[Choice]) -> Choice:
    """The value, if it is one of the choices. `what` names it in the error."""
    for choice in choices:
        if isinstance(value, str) and value == choice:
            return choice
    raise InvalidArgument(f"unknown {what} {value!r:.80}; choose from {', '.join(choices)}")


def check_limit(what: str, amount: int, limit: int) -> None:
    """Raise `LimitExceeded` if the amount is over the limit."""
    if amount > limit:
        raise LimitExceeded(f"{what}: {amount:,} is over the limit of {limit:,}; ask for less")


def check_whole(what: str, number: object) -> int:
    """A count or a seed, as the wire can carry it."""
    if not isinstance(number, Integral) or isinstance(number, bool) or not 0 <= int(number) < 2**63:
        raise InvalidArgument(f"{what} must be a whole number from 0 to 2^63 - 1, got {number!r:.80}")
    return int(number)


def check_levels(levels: object, most: int = MAX_LEVELS) -> int:
    """Check a number of cells that a question asks for."""
    if not isinstance(levels, Integral) or int(levels) < 2:
        raise InvalidArgument(f"levels must be a whole number from 2, got {levels!r:.80}")
    if int(levels) > most:
        raise InvalidArgument(f"this map is accurate enough for {most:,} levels, not {levels:,}; create one with more")
    return int(levels)


def check_name(what: str, name: object) -> str:
    """Check the name of a map, pin or producer."""
    if isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", name):
        return name
    raise InvalidArgument(
        f"{name!r:.140} cannot name a {what}: "
        "use 1 to 128 letters, digits, '.', '_' or '-', starting with a letter or digit"
    )


def check_labels(labels: object) -> dict[str, str]:
    """Check a map's labels, and give them in order of key."""
    if not isinstance(labels, Mapping):
        raise InvalidArgument(f"labels must be a dict of keys and text, got {labels!r:.80}")
    check_limit("labels", len(labels), MAX_LABELS)
    for key, value in labels.items():
        check_name("label", key)
        if not (isinstance(value, str) and value and CONTROL_CATEGORIES.isdisjoint(map(unicodedata.category, value))):
            raise InvalidArgument(f"the label {key} must be one line of text that is not empty, got {value!r:.80}")
        check_limit(f"the length of the label {key}", len(value), MAX_LABEL_VALUE)
    return dict(sorted(labels.items()))


def find_columns(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """Where each wanted name stands. Case and surrounding spaces count only where names differ in nothing else."""
    alike: dict[str, list[int]] = {}
    for place, name in enumerate(present):
        alike.setdefault(loosely(name), []).append(place)

    def find(name: str) -> int:
        similar = alike.get(loosely(name), [])
        exact = [place for place in similar if present[place] == name]
        found = exact or similar
        if len(found) != 1:
            how_many = "several columns" if found else "no column"
            raise InvalidArgument(f"{how_many} named {name!r} among: {some_of(present)}")
        return found[0]

    return [find(name) for name in wanted]


def loosely(name: str) -> str:
    """A column's name without what people vary in typing it."""
    return name.strip().casefold()


def some_of(names: Sequence[str], most: int = 20) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
