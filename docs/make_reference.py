"""Prints docs/reference.md, from the docstrings of the public names: `make reference`."""

import ast
import inspect
import re
import textwrap
from functools import cached_property
from itertools import pairwise

import equiquant
import equiquant_client as client
from equiquant import dask, plots, sklearn

INTRODUCTION = """\
# Reference

`make reference` generates this page from the docstrings. [Python](python.md) shows the names in use.

A map in process and a map on a server have the same verbs. `AsyncClient` and its maps have them too, awaited."""

SECTIONS = {
    "Maps in process": [equiquant.ScalarMap, equiquant.VectorMap, equiquant.from_bytes],
    "Verbs": [equiquant.MapVerbs, equiquant.ScalarVerbs, equiquant.VectorVerbs],
    "The client": [client.Client, client.RemoteMap, client.RemoteScalarMap, client.RemoteVectorMap, client.Stream],
    "Results": [
        result
        for result in (getattr(client, name) for name in client.public.__all__)
        if not issubclass(result, Exception) and not result.__name__.endswith("Verbs")
    ],
    "Errors": [equiquant.EquiquantError, *equiquant.EquiquantError.__subclasses__()],
    "Plots and Dask": [plots.plot, plots.render, dask.learn],
    "scikit-learn": [sklearn.Discretizer, sklearn.VectorQuantizer],
}
LONGEST_SIGNATURE = 90  # On one line, in characters.
MADE_BY_USERS = (equiquant.ScalarMap, equiquant.VectorMap, client.Client, sklearn.Discretizer, sklearn.VectorQuantizer)


def reference() -> str:
    parts = [INTRODUCTION]
    for title, members in SECTIONS.items():
        parts.append(f"## {title}")
        for member in members:
            parts += describe_class(member) if inspect.isclass(member) else describe_function(member, "###")
    return "\n\n".join(parts) + "\n"


def describe_class(kind: type) -> list[str]:
    parts = [f"### `{kind.__name__}`"]
    if kind in MADE_BY_USERS:
        parts.append(signature_of(kind.__init__, kind.__name__))
    parts.append(as_markdown(inspect.getdoc(kind)))
    if fields := documented_fields(kind):
        parts.append(table("Field", fields))
    if kind.__module__.startswith("equiquant."):  # The rest of a map in process is in the protocols, or internal.
        return parts
    for member in (getattr(kind, name) for name in vars(kind) if not name.startswith("_")):
        # A verb that only implements a protocol has no docstring of its own.
        if inspect.isfunction(member) and member.__doc__ and member.__module__ == kind.__module__:
            parts += describe_function(member, "####")
    return parts


def describe_function(function, heading: str) -> list[str]:
    name = function.__name__
    return [f"{heading} `{name}`", signature_of(function, name), as_markdown(inspect.getdoc(function))]


def signature_of(function, name: str) -> str:
    """As it is written in the source, where the types have their short names."""
    definition = definition_of(function)
    parameters = re.sub(r"^self(, /)?(, )?", "", ast.unparse(definition.args)).replace("=", " = ")
    result = ast.unparse(definition.returns)
    if len(name + parameters + result) > LONGEST_SIGNATURE:
        one_a_line = re.sub(r", (?=\*|\w+:)", ",\n    ", parameters)
        parameters = f"\n    {one_a_line},\n"
    returns = "" if result == "None" else f" -> {result}"
    return f"```text\n{name}({parameters}){returns}\n```"


def documented_fields(kind: type) -> list[tuple[str, str]]:
    """The fields that a docstring follows, and the properties that have one."""
    fields = [
        (field.target.id, after.value.value)
        for field, after in pairwise(definition_of(kind).body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    ]
    for name, member in vars(kind).items():
        if isinstance(member, property | cached_property) and member.__doc__ and not name.startswith("_"):
            fields.append((name, member.__doc__))
    return fields


def definition_of(member):
    """The syntax tree of a class or function."""
    return ast.parse(textwrap.dedent(inspect.getsource(member))).body[0]


def as_markdown(docstring: str) -> str:
    """Turns the sections `Args:`, `Returns:` and `Example:` into a table, a sentence and a block of code."""
    parts = []
    for paragraph in re.split(r"\n\n(?=\S)", docstring):
        title, _, indented = paragraph.partition("\n")
        body = textwrap.dedent(indented)
        if title == "Args:":
            parts.append(table("Parameter", re.findall(r"^([\w*]+): (.*(?:\n .*)*)", body, re.MULTILINE)))
        elif title == "Returns:":
            parts.append(f"Returns: {body}")
        elif title == "Example:":
            parts.append(f"```pycon\n{body}\n```")
        else:
            parts.append(paragraph)
    return "\n\n".join(parts)


def table(title: str, rows: list[tuple[str, str]]) -> str:
    lines = [f"| `{name}` | {' '.join(meaning.split())} |" for name, meaning in rows]
    return "\n".join([f"| {title} | Meaning |", "|---|---|", *lines])


if __name__ == "__main__":
    print(reference(), end="")
