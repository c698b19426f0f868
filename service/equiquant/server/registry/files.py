"""One map's records of pushed files. Unlike a producer, a record belongs to a channel, and goes with its samples."""

from collections.abc import Iterable

from equiquant.server.registry.feed import Feed, Opening
from equiquant.server.registry.positions import TAKEN_OVER, Positions
from equiquant.store import FileKey, FileRow
from equiquant_api.checks import Channel
from equiquant_api.errors import Displaced, LimitExceeded

FORGOTTEN = "was forgotten, as when its channel is reset or replaced"


class Files(Positions[FileKey, FileRow]):
    """Only `begin` makes a record, so a push that outlives a reset cannot bring its record back."""

    async def begin(self, key: FileKey, content: str, again: bool = False) -> None:
        """Record that a push of this content begins: where the last one ended, or with `again` at the first row."""
        if again:
            await self.rewind(key)
        row = await self._find(key)
        if row is None:
            await self._admit(key)
            row = FileRow(*key)
        self._record(key, row._replace(begun=content))

    async def rewind(self, key: FileKey) -> None:
        """Go back to the first row. The record still tells which content was last finished."""
        row = await self._find(key)
        if row:
            self._end_stream(key, "is being pushed again by another command")
            self._record(key, FileRow(*key, finished=row.finished))

    async def attach(self, key: FileKey, opening: Opening) -> Feed:
        row = await self._find(key)
        if row is None:
            raise self._displaced(key, FORGOTTEN)
        if not opening.claim and row.token != opening.token:
            raise self._displaced(key, TAKEN_OVER)
        return self._hand_over(key, row, opening)

    async def stop(self, key: FileKey, digest: str, offset: int | None = None) -> None:
        """Record that a bad row stopped the push, unless the record has moved from `offset`."""
        row = await self._find(key)
        if row and offset in (None, row.offset):
            self._record(key, row._replace(stopped=digest))

    async def finish(self, key: FileKey, content: str, offset: int | None = None) -> None:
        """Record that every row is stored, unless the record has moved from `offset`."""
        row = await self._find(key)
        if row and offset in (None, row.offset):
            self._record(key, row._replace(begun="", stopped="", finished=content))

    async def erase(self, key: FileKey, field: str, digest: str) -> None:
        """Empty the record's `begun`, `stopped` or `finished`, if that is still this digest."""
        row = await self._find(key)
        if row and getattr(row, field) == digest:
            self._record(key, row._replace(**{field: ""}))  # type: ignore[arg-type]

    async def of_channel(self, channel: Channel) -> set[FileKey]:
        # Memory first: a commit that ends meanwhile moves records from there to the store.
        unsaved = {key for key in self.unsaved if key.channel == channel}
        return unsaved.union(await self._threads.run(self._store.file_keys, self._uid, channel))

    def forget(self, keys: Iterable[FileKey]) -> None:
        for key in keys:
            self.unsaved[key] = None
            self._end_stream(key, FORGOTTEN)

    def _load(self, key: FileKey) -> FileRow | None:
        return self._store.file(self._uid, key)

    def _count(self) -> int:
        return self._store.count_files(self._uid)

    def _too_many(self) -> Exception:
        return LimitExceeded(
            f"the map is at its limit of {self._limit:,} pushed files; raise --max-producers, or push through a pipe"
        )

    def _displaced(self, key: FileKey, what_happened: str) -> Displaced:
        return Displaced(f"the file {what_happened}")
