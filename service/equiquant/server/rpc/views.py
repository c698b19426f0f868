"""Turns a request's `View` into codebooks, present or pinned."""

from functools import partial
from typing import Any

from equiquant.kinds import Model, Quantizer
from equiquant.server.registry import Pins, Registry
from equiquant.server.rpc.requests import scalar_only
from equiquant.server.threads import Threads
from equiquant_api.codebooks import Codebook
from equiquant_api.errors import InvalidArgument, NotReady
from equiquant_api.wire.convert import METHOD, OBJECTIVE, SOURCE
from equiquant_api.wire.v1.codebooks_pb2 import View
from equiquant_api.wire.v1.types_pb2 import MapRef


async def find_quantizer(registry: Registry, pins: Pins, threads: Threads, ref: MapRef, view: View) -> Quantizer:
    """The view's quantizer. Callers who ask for the same one share the work."""
    if not view.pin:
        live = await registry.reading(ref.name, ref.uid)
        return await live.readers.answer(view.SerializeToString(), partial(quantizer_in, view=view), threads)
    if view.source or view.method or view.objective or view.HasField("levels"):
        raise InvalidArgument("a pin has its own source, method, objective and levels; leave them out")
    return await pins.quantizer(await registry.entry(ref.name, ref.uid), view.pin)


def quantizer_in(model: Model, view: View) -> Quantizer:
    return model.quantizer(**_choices(model, view))


def codebook_in(model: Model, view: View, column: int) -> Codebook:
    return model.codebook(**_choices(model, view, column))


def column_of(quantizer: Quantizer, column: int) -> Codebook:
    """One codebook of a pin's quantizer."""
    if column >= len(quantizer.codebooks):
        raise InvalidArgument(f"no column {column}: this map's are numbered 0 to {len(quantizer.codebooks) - 1}")
    book = quantizer.codebooks[column]
    if book is None:
        raise NotReady(f"column {column} was not ready when the pin was made; make a new pin")
    return book


def _choices(model: Model, view: View, column: int = 0) -> dict[str, Any]:
    """A view as keyword arguments. Those left at their default are left out, as a vector map does not take them."""
    if view.pin:
        raise InvalidArgument("this call is about the present codebooks, so it takes no pin")
    asked = {"column": column, "method": METHOD.given(view.method), "objective": OBJECTIVE.given(view.objective)}
    given = {name: value for name, value in asked.items() if value}
    if view.HasField("levels"):
        given["levels"] = view.levels
    for name in given:
        scalar_only(model, name)
    return {"source": SOURCE.word(view.source), **given}
