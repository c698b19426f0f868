"""A codebook as it moves."""

from collections.abc import Iterator
from typing import Any, Self, TypeVar, cast

import grpc

from equiquant_api.codebooks import Codebook
from equiquant_api.wire.chunks import join_responses
from equiquant_api.wire.convert import codebook_from_message
from equiquant_api.wire.v1.codebooks_pb2 import WatchCodebookRequest, WatchCodebookResponse
from equiquant_client.connection import Connection
from equiquant_client.retries import Retries

Book = TypeVar("Book", bound=Codebook)


class Watch(Iterator[Book]):
    """Made by a map's `watch`. It reconnects by itself, and ends when it is closed or dropped."""

    def __init__(self, connection: Connection, request: WatchCodebookRequest) -> None:
        self._connection = connection
        self._request = request
        self._retries = Retries(connection.patience)
        self._call: Any = None
        self._responses: Iterator[WatchCodebookResponse] | None = None
        self._closed = False

    def __next__(self) -> Book:
        while not self._closed:
            if self._responses is None:
                metadata = self._connection.metadata(self._request.map.name)
                self._call = self._connection.codebooks.WatchCodebook(self._request, metadata=metadata)
                self._responses = join_responses(self._call)
                continue  # It may have been closed meanwhile.
            try:
                response = next(self._responses)
            except grpc.RpcError as failure:
                self._responses = None
                if not self._closed:
                    self._connection.pause(self._retries.pause_after(failure))
                continue
            self._retries.progressed()
            if response.HasField("codebook"):
                self._request.known_id = response.codebook.id
                return cast(Book, codebook_from_message(response.codebook))
        self.close()
        raise StopIteration

    def close(self) -> None:
        """End the iteration. Another thread may call this."""
        self._closed = True
        if self._call:
            self._call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
