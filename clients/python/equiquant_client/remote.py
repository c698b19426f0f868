"""A map on a server."""

import io
import uuid
from datetime import UTC
from typing import Any

from equiquant_api.checks import CHANNELS, Channel, Method, Objective, Source, check_choice, check_name
from equiquant_api.results import Learned, MapInfo, Pin, Producer
from equiquant_api.samples import Samples
from equiquant_api.wire import convert
from equiquant_api.wire.chunks import join_chunks
from equiquant_api.wire.v1 import codebooks_pb2, ingest_pb2, maps_pb2
from equiquant_client.queries import Queries, view_of
from equiquant_client.snapshots import MapOrBytes, upload
from equiquant_client.stream import Stream


class RemoteMap(Queries):
    """Made by a `Client`. A call that changes the map returns once the change is stored, and is made only once.

    It stands for one map: if that is deleted, calls raise `NotFound` even when a new map has the name.
    """

    def __repr__(self) -> str:
        return f"<{self.options.kind} map {self.name!r} at {self._connection.patience.address}>"

    def info(self) -> MapInfo:
        """The options and lifetime counts."""
        return convert.info_from_map(
            self._call(self._connection.maps.GetMap, maps_pb2.GetMapRequest(map=self._ref)).map
        )

    def update(self, samples: Samples, channel: Channel = "observed", timestamp: float | None = None) -> Learned:
        """Learn a batch of any size. For many small batches a `stream` is far faster."""
        with Stream(self._connection, self._ref, self.options, brief=True) as stream:
            stream.send(samples, channel, timestamp)
        return stream.counts

    def stream(self, producer: str | None = None) -> Stream:
        """Open a stream. Under a producer's name its offset outlives this process, and an older stream is displaced."""
        return Stream(self._connection, self._ref, self.options, producer)

    def producers(self, prefix: str = "") -> list[Producer]:
        """The named producers, or those whose names start so."""
        request = ingest_pb2.ListProducersRequest(map=self._ref, prefix=prefix and check_name("producer", prefix))
        return [
            Producer(name=producer.name, offset=producer.offset, expires=producer.expire_time.ToDatetime(UTC))
            for producer in self._call(self._connection.producers.ListProducers, request).producers
        ]

    def delete_producer(self, producer: str) -> None:
        """Forget a producer's offset. What it taught stays."""
        request = ingest_pb2.DeleteProducerRequest(
            map=self._ref, producer=check_name("producer", producer), request_id=uuid.uuid4().hex
        )
        self._call(self._connection.producers.DeleteProducer, request)

    def reset(self, channel: Channel) -> None:
        """Forget all that one channel has learned. Counts and producers' offsets stay."""
        request = maps_pb2.ResetChannelRequest(map=self._ref, channel=_number(channel), request_id=uuid.uuid4().hex)
        self._call(self._connection.maps.ResetChannel, request)

    def merge(self, other: MapOrBytes) -> None:
        """Add the masses of a scalar map with equal options."""
        upload(
            self._connection, self._connection.maps.MergeMap, self.name, maps_pb2.MergeMapRequest(map=self._ref), other
        )

    def copy_channel(self, other: MapOrBytes, channel: Channel = "noise") -> None:
        """Replace one channel with another scalar map's, as when many maps share a control."""
        first = maps_pb2.CopyChannelRequest(map=self._ref, channel=_number(channel))
        upload(self._connection, self._connection.maps.CopyChannel, self.name, first, other)

    def to_bytes(self) -> bytes:
        """Export a snapshot, for `equiquant.from_bytes` or `Client.import_map`."""

        def download() -> bytes:
            responses = self._connection.maps.ExportMap(
                maps_pb2.ExportMapRequest(map=self._ref), metadata=self._metadata()
            )
            join_chunks((response.chunk for response in responses), snapshot := io.BytesIO())
            return snapshot.getvalue()

        return self._connection.retry(download)

    def pin(
        self, label: str, source: Source = "observed", method: Method | None = None, objective: Objective | None = None
    ) -> Pin:
        """Store all columns' present codebooks under a label. Use them with `pin=`, or fetch them with `codebooks`."""
        view, label = view_of(source, method, objective), check_name("pin", label)
        request = codebooks_pb2.CreatePinRequest(map=self._ref, label=label, view=view, request_id=uuid.uuid4().hex)
        return _pin(self._call(self._connection.pins.CreatePin, request).pin)

    def pins(self) -> list[Pin]:
        return [_pin(pin) for pin in self._pins()]

    def delete_pin(self, label: str) -> None:
        request = codebooks_pb2.DeletePinRequest(map=self._ref, label=check_name("pin", label))
        request.uid = next((pin.uid for pin in self._pins() if pin.label == label), "")
        self._call(self._connection.pins.DeletePin, request)

    def _pins(self) -> list[codebooks_pb2.Pin]:
        return list(self._call(self._connection.pins.ListPins, codebooks_pb2.ListPinsRequest(map=self._ref)).pins)


def _number(channel: Channel) -> Any:
    return convert.CHANNEL.number(check_choice("channel", channel, CHANNELS))


def _pin(message: codebooks_pb2.Pin) -> Pin:
    source = convert.SOURCE.word(message.source)
    return Pin(label=message.label, source=source, created=message.create_time.ToDatetime(UTC))
