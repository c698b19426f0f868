"""What maps of both kinds can do on a server: the common verbs, and streams, producers and pins."""

import io
import uuid
from collections.abc import Mapping
from datetime import UTC
from functools import partial
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from equiquant_api.checks import CHANNELS, Channel, Method, Objective, Source, check_choice, check_labels, check_name
from equiquant_api.data_frames import is_data_frame
from equiquant_api.drift import Reference, check_reference
from equiquant_api.options import ScalarOptions, VectorOptions
from equiquant_api.results import Drift, Learned, MapInfo, Pin, Producer
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Rows, Samples
from equiquant_api.verbs import MapVerbs
from equiquant_api.weighing import Timestamp, batch_time, batch_weights
from equiquant_api.wire import convert
from equiquant_api.wire.chunks import join_chunks
from equiquant_api.wire.v1 import codebooks_pb2, ingest_pb2, maps_pb2
from equiquant_client.async_stream import AsyncStream
from equiquant_client.awaiting import Twin, awaitable
from equiquant_client.calls import SMALL_BATCH_VALUES, MapCalls, view_of
from equiquant_client.pushed_file import AsyncPushedFile, PushedFile
from equiquant_client.small_update import SmallUpdate
from equiquant_client.stream import LargeUpdate, Stream

MapOptions = TypeVar("MapOptions", ScalarOptions, VectorOptions)


class RemoteMap(MapVerbs, Generic[MapOptions]):
    """A map on a server, as a `Client` gives it. A call that changes the map returns once the change is stored.

    It stands for one map: if that is deleted, calls raise `NotFound` even when a new map has the name.
    Wherever codebooks are asked for, `pin=` takes the label of stored ones in place of all the other choices.
    """

    def __init__(self, calls: MapCalls, options: MapOptions, remembered_names: tuple[str, ...]) -> None:
        self.name = calls.ref.name
        self.options: MapOptions = options
        self.row_format = RowFormat(options, remembered_names)
        self._calls = calls
        self._connection = calls.connection
        self._ref = calls.ref

    def __repr__(self) -> str:
        return f"<{self.options.kind} map {self.name!r} at {self._connection.patience.address}>"

    def update(
        self,
        samples: Samples,
        channel: Channel = "observed",
        timestamp: Timestamp = None,
        *,
        weights: ArrayLike | None = None,
    ) -> Learned:
        row_format = self._format_for(samples)
        number = channel_number(channel)
        values, names, _ = row_format.read(samples)
        weights = batch_weights(self.options, samples, weights, len(values))
        time = batch_time(self.options, timestamp, len(values))
        rows = Rows(values, () if row_format.names else names, weights)  # Names go only to a map that has none.
        if values.size <= SMALL_BATCH_VALUES:
            return SmallUpdate(self._calls, rows, number, time).run() if len(values) else Learned(0, 0)
        opening = ingest_pb2.Open(map=self._ref, brief=True)
        return LargeUpdate(self._connection, opening, row_format).run(rows, channel, time)

    def drift(self, reference: Reference, source: Source | None = None) -> tuple[Drift, ...]:
        first = codebooks_pb2.GetDriftRequest(map=self._ref, source=convert.SOURCE.number(source))
        if not isinstance(reference, str):
            return self._calls.drift(first, check_reference(self.options, reference))
        first.pin = check_name("pin", reference)
        return self._calls.drift(first, ())

    def reset(self, channel: Channel) -> None:
        request = maps_pb2.ResetChannelRequest(
            map=self._ref, channel=channel_number(channel), request_id=uuid.uuid4().hex
        )
        self._calls.unary(self._connection.maps.ResetChannel, request)

    def set_labels(self, labels: Mapping[str, str]) -> None:
        request = maps_pb2.SetLabelsRequest(map=self._ref, labels=check_labels(labels), request_id=uuid.uuid4().hex)
        self._calls.unary(self._connection.maps.SetLabels, request)

    def info(self) -> MapInfo:
        response = self._calls.unary(self._connection.maps.GetMap, maps_pb2.GetMapRequest(map=self._ref))
        info = convert.info_from_map(response.map)
        self.row_format = info.row_format
        return info

    def to_bytes(self) -> bytes:
        return self.export()

    def export(self, pins: bool = True) -> bytes:
        """Give a snapshot, as `to_bytes` does.

        Args:
            pins: Whether the map's pins go with it, for `Client.import_map`. They may take up to 128 MiB.
        """

        def download() -> bytes:
            request = maps_pb2.ExportMapRequest(map=self._ref, without_pins=not pins)
            responses = self._connection.maps.ExportMap(request, metadata=self._calls.metadata())
            snapshot = io.BytesIO()
            join_chunks((response.chunk for response in responses), snapshot)
            return snapshot.getvalue()

        return self._connection.retry(download)

    def stream(self, producer: str | None = None) -> Stream:
        """Open a stream, which is far faster than `update` for many small batches.

        Args:
            producer: A name under which the stream's offset outlives this process. An older stream is displaced.
        """
        name = "" if producer is None else check_name("producer", producer)
        return self._open_stream(ingest_pb2.Open(map=self._ref, producer=name))

    def pushed_file(self, id: str, channel: Channel = "observed") -> PushedFile:
        """Reach the server's record of a file, by which `equiquant push` teaches each of its rows once.

        Args:
            id: Your name for the file, such as a digest of its path.
            channel: Where its rows go.
        """
        file = ingest_pb2.FileRef(channel=channel_number(channel), id=check_name("file", id))
        return PushedFile(self._calls, file, partial(self._open_stream, ingest_pb2.Open(map=self._ref, file=file)))

    def producers(self, prefix: str = "") -> list[Producer]:
        """List the named producers, in order of name.

        Args:
            prefix: List only those whose names start so.
        """
        request = ingest_pb2.ListProducersRequest(map=self._ref, prefix=prefix and check_name("producer", prefix))
        response = self._calls.unary(self._connection.ingestion.ListProducers, request)
        return [
            Producer(name=producer.name, offset=producer.offset, expires=producer.expire_time.ToDatetime(UTC))
            for producer in response.producers
        ]

    def delete_producer(self, producer: str) -> None:
        """Forget a producer's offset. What it taught stays.

        Args:
            producer: Its name.
        """
        request = ingest_pb2.DeleteProducerRequest(
            map=self._ref, producer=check_name("producer", producer), request_id=uuid.uuid4().hex
        )
        self._calls.unary(self._connection.ingestion.DeleteProducer, request)

    def pin(
        self,
        label: str,
        source: Source = "observed",
        method: Method | None = None,
        objective: Objective | None = None,
        *,
        levels: int | None = None,
    ) -> Pin:
        """Store the present codebooks under a label, never to change. Ask for them with `pin=`.

        Args:
            label: A name that no pin of this map has.
            source: As for `quantize`.
            method: As for a scalar map's `quantize`.
            objective: As for a scalar map's `quantize`.
            levels: As for a scalar map's `quantize`.
        """
        request = codebooks_pb2.CreatePinRequest(
            map=self._ref,
            label=check_name("pin", label),
            view=view_of(source, method, objective, levels=levels),
            request_id=uuid.uuid4().hex,
        )
        return _pin_from(self._calls.unary(self._connection.pins.CreatePin, request).pin)

    def pins(self) -> list[Pin]:
        """List the pins, in order of label."""
        return [_pin_from(message) for message in self._pin_messages()]

    def delete_pin(self, label: str) -> None:
        """Delete a pin, which frees its label.

        Args:
            label: The pin's label.
        """
        request = codebooks_pb2.DeletePinRequest(map=self._ref, label=check_name("pin", label))
        # With the uid, a retry cannot delete a newer pin that has taken the label.
        request.uid = next((pin.uid for pin in self._pin_messages() if pin.label == label), "")
        self._calls.unary(self._connection.pins.DeletePin, request)

    def _open_stream(self, opening: ingest_pb2.Open) -> Stream:
        return Stream(self._connection, opening, self._present_format())

    def _pin_messages(self) -> list[codebooks_pb2.Pin]:
        request = codebooks_pb2.ListPinsRequest(map=self._ref)
        return list(self._calls.unary(self._connection.pins.ListPins, request).pins)

    def _present_format(self) -> RowFormat:
        """A map without names may have learned some since it was last asked. Once it has names, they stay."""
        return self.row_format if self.row_format.names else self.info().row_format

    def _format_for(self, samples: Samples) -> RowFormat:
        """An array goes by position, so it needs no call for the names."""
        has_names = bool(samples.names) if isinstance(samples, Rows) else is_data_frame(samples)
        return self._present_format() if has_names else self.row_format


class AsyncMap(Twin[RemoteMap[Any]], Generic[MapOptions]):
    """A `RemoteMap` whose calls are awaited."""

    def __init__(self, remote: RemoteMap[MapOptions]) -> None:
        self.blocking = remote
        self.name = remote.name
        self.options: MapOptions = remote.options

    def stream(self, producer: str | None = None) -> AsyncStream:
        """Give a stream that opens on entering `async with`."""
        return AsyncStream(partial(self.blocking.stream, producer))

    def pushed_file(self, id: str, channel: Channel = "observed") -> AsyncPushedFile:
        """Reach the server's record of a file. This makes no call."""
        return AsyncPushedFile(self.blocking.pushed_file(id, channel))

    update = awaitable(RemoteMap.update)
    drift = awaitable(RemoteMap.drift)
    reset = awaitable(RemoteMap.reset)
    set_labels = awaitable(RemoteMap.set_labels)
    info = awaitable(RemoteMap.info)
    to_bytes = awaitable(RemoteMap.to_bytes)
    export = awaitable(RemoteMap.export)
    producers = awaitable(RemoteMap.producers)
    delete_producer = awaitable(RemoteMap.delete_producer)
    pin = awaitable(RemoteMap.pin)
    pins = awaitable(RemoteMap.pins)
    delete_pin = awaitable(RemoteMap.delete_pin)


def channel_number(channel: Channel) -> Any:
    """A channel on the wire. It must be given: None would stand for `observed` there."""
    return convert.CHANNEL.number(check_choice("channel", channel, CHANNELS))


def _pin_from(message: codebooks_pb2.Pin) -> Pin:
    source = convert.SOURCE.word(message.source)
    return Pin(label=message.label, source=source, created=message.create_time.ToDatetime(UTC))
