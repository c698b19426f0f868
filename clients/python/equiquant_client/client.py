"""A server's maps."""

import builtins
import os
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, cast

import grpc

from equiquant_api.checks import check_labels, check_name
from equiquant_api.errors import Damaged, EquiquantError, NotFound
from equiquant_api.options import Options, ScalarOptions, VectorOptions
from equiquant_api.results import MapInfo
from equiquant_api.verbs import MapOrBytes
from equiquant_api.wire import convert
from equiquant_api.wire.chunks import Joiner
from equiquant_api.wire.network import DEFAULT_ADDRESS
from equiquant_api.wire.v1 import maps_pb2 as pb
from equiquant_api.wire.v1.types_pb2 import MapRef
from equiquant_client.calls import MapCalls
from equiquant_client.connection import Connection
from equiquant_client.endings import patience_after, report_beside
from equiquant_client.retries import Patience
from equiquant_client.scalar_map import RemoteScalarMap
from equiquant_client.trust import File, credentials
from equiquant_client.vector_map import RemoteVectorMap

AnyMap = RemoteScalarMap | RemoteVectorMap


class Client:
    """A connection to a server, which any number of threads may share.

    Args:
        address: `host:port`. The default is `EQUIQUANT_SERVER`, or else 127.0.0.1:50061.
        token: For a server that wants one. The default is `EQUIQUANT_TOKEN`.
        tls: Use TLS with the system's authorities.
        ca: A PEM file with the authority to trust in their place. It implies TLS.
        cert: A PEM file with a client certificate. It implies TLS.
        key: A PEM file with that certificate's private key.
        insecure: Allow a token to leave this machine without TLS.
        retry_seconds: How long calls and streams go on trying through an outage.
        connect_seconds: The same, until the server has answered once.
        timeout: The most seconds that a call may take, or a stream may keep its caller waiting. It then raises
            `Unavailable`, and a read is stopped on the server. None sets no limit.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool = False,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
        insecure: bool = False,
        retry_seconds: float = 60.0,
        connect_seconds: float = 3.0,
        timeout: float | None = None,
    ) -> None:
        address = address or os.environ.get("EQUIQUANT_SERVER") or DEFAULT_ADDRESS
        self._connection = Connection(
            Patience(address, retry_seconds, connect_seconds, timeout),
            token or os.environ.get("EQUIQUANT_TOKEN"),
            credentials(ca, cert, key) if tls or ca or cert or key else None,
            insecure,
        )

    def create_scalar(
        self,
        /,
        name: str,
        levels: int = 32,
        columns: int | Sequence[str] = 1,
        half_life: float | Literal["auto"] | None = None,
        rule: str = "mer",
        *,
        half_life_seconds: float | None = None,
        learning_rate: float | None = None,
        complex: bool = False,
        clean_bounds: tuple[float | None, float | None] | None = None,
        sample_rate: float | None = None,
        labels: Mapping[str, str] | None = None,
        exist_ok: bool = False,
    ) -> RemoteScalarMap:
        """Create a scalar map. The parameters that are not described here are those of `equiquant.ScalarMap`.

        Args:
            name: 1 to 128 letters, digits, '.', '_' or '-', starting with a letter or digit.
            labels: As for `set_labels`. A map that exists already keeps its own.
            exist_ok: Return the map if it exists with these very options, in place of raising `AlreadyExists`.
        """
        options = ScalarOptions.checked(
            levels=levels,
            columns=columns,
            half_life=half_life,
            rule=rule,
            half_life_seconds=half_life_seconds,
            learning_rate=learning_rate,
            complex=complex,
            clean_bounds=clean_bounds,
            sample_rate=sample_rate,
        )
        return cast(RemoteScalarMap, self.create(name, options, labels=labels, exist_ok=exist_ok))

    def create_vector(
        self,
        /,
        name: str,
        dim: int | None = None,
        shape: Sequence[int] = (16, 16),
        rule: str = "dsom",
        seed: int = 0,
        *,
        columns: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        exist_ok: bool = False,
        **rule_options: Any,
    ) -> RemoteVectorMap:
        """Create a vector map. The parameters that are not described here are those of `equiquant.VectorMap`.

        Args:
            name: As for `create_scalar`.
            labels: As for `create_scalar`.
            exist_ok: As for `create_scalar`.
        """
        options = VectorOptions.checked(
            dim=dim, shape=shape, rule=rule, seed=seed, columns=columns, rule_options=rule_options
        )
        return cast(RemoteVectorMap, self.create(name, options, labels=labels, exist_ok=exist_ok))

    def create(
        self, name: str, options: Options, *, labels: Mapping[str, str] | None = None, exist_ok: bool = False
    ) -> AnyMap:
        """Create an empty map of either kind.

        Args:
            name: As for `create_scalar`.
            options: Those of any map, such as `model.options`.
            labels: As for `create_scalar`.
            exist_ok: As for `create_scalar`.
        """
        wanted = convert.options_to_map(check_name("map", name), options)
        wanted.labels.update(check_labels(labels or {}))
        request = pb.CreateMapRequest(map=wanted, exist_ok=bool(exist_ok), request_id=uuid.uuid4().hex)
        return self._handle(self._connection.call(self._connection.maps.CreateMap, request, name).map)

    def import_map(self, name: str, source: MapOrBytes) -> AnyMap:
        """Create a map that goes on where another left off, with its labels and its pins.

        Args:
            name: As for `create_scalar`.
            source: A map in process, a map on any server, or a snapshot's bytes.
        """
        calls = MapCalls(self._connection, MapRef(name=check_name("map", name)))
        response = calls.upload(self._connection.maps.ImportMap, pb.ImportMapRequest(name=name), source)
        return self._handle(response.map)

    def map(self, name: str) -> AnyMap:
        """Give an existing map, of whichever kind it is.

        Args:
            name: The map's name.
        """
        return self._handle(self._get(name))

    def list(self, prefix: str = "", labels: Mapping[str, str] | None = None) -> builtins.list[MapInfo]:
        """Give the maps' names, options, labels and counts, in order of name.

        Args:
            prefix: List only the maps whose names start so.
            labels: List only the maps that have all of these labels.
        """
        infos = []
        request = pb.ListMapsRequest(prefix=prefix and check_name("prefix", prefix), labels=check_labels(labels or {}))
        while True:
            page = self._connection.call(self._connection.maps.ListMaps, request)
            infos += [convert.info_from_map(message) for message in page.maps if message.WhichOneof("options")]
            if not page.next_page_token:
                return infos
            request.page_token = page.next_page_token

    def delete(self, name: str) -> None:
        """Delete a map with its pins and producers.

        Args:
            name: The map's name.
        """
        request = pb.DeleteMapRequest(map=MapRef(uid=self._get(name).uid, name=name))
        with suppress(NotFound):  # It is gone either way: perhaps by an earlier attempt, whose reply was lost.
            self._connection.call(self._connection.maps.DeleteMap, request, name)

    def backup(self, path: File) -> None:
        """Write all maps, producers and pins to a file for `equiquant restore`. It appears whole or not at all.

        If a map or a pin is damaged, the file holds all the others, and this then raises `Damaged` with their names.

        Args:
            path: The file to write, or to replace.
        """
        target = Path(path)
        connection = self._connection
        with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            partial.touch(0o600)

            def download() -> Damaged | None:
                """The server tells what it has left out after the last chunk."""
                left_out = None
                with partial.open("wb") as file:
                    joiner = Joiner(file)
                    try:
                        for response in connection.maps.Backup(pb.BackupRequest(), metadata=connection.metadata()):
                            joiner.add(response.chunk)
                    except grpc.RpcError as failure:
                        if failure.code().name != Damaged.status or not file.tell():
                            raise
                        left_out = Damaged(f"{target}: {failure.details()}")
                    joiner.finish()
                    file.flush()
                    os.fsync(file)
                return left_out

            left_out = connection.retry(download)
            partial.replace(target)
        if left_out:
            raise left_out

    def close(self) -> None:
        """Wait until the streams that are still open are stored, and hang up."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        try:
            self._connection.close(patience_after(raised))
        except EquiquantError as error:
            if raised is None:
                raise
            report_beside(raised, f"Closing a stream failed too: {error}")

    def _get(self, name: str) -> pb.Map:
        request = pb.GetMapRequest(map=MapRef(name=check_name("map", name)))
        message: pb.Map = self._connection.call(self._connection.maps.GetMap, request, name).map
        return message

    def _handle(self, message: pb.Map) -> AnyMap:
        if not message.WhichOneof("options"):
            raise Damaged(f"the stored options of map {message.name!r} cannot be read; delete it, or restore a backup")
        calls = MapCalls(self._connection, MapRef(name=message.name, uid=message.uid))
        info = convert.info_from_map(message)
        if info.options.kind == "scalar":
            return RemoteScalarMap(calls, info.options, info.remembered_names)
        return RemoteVectorMap(calls, info.options, info.remembered_names)
