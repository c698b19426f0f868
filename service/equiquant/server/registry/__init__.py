"""The maps of a server: which are in memory, who feeds them, and when they are stored.

All of it lives on the event loop. The store's calls go to threads, as do learning and snapshots unless they are quick.
"""

from equiquant.server.registry.batches import Batch
from equiquant.server.registry.deliveries import Delivery
from equiquant.server.registry.feed import Feed, Opening
from equiquant.server.registry.live import LiveMap
from equiquant.server.registry.pins import Pins
from equiquant.server.registry.registry import Registry
from equiquant.server.registry.stored import Entry
from equiquant.store import FileKey, FileRow, PinRow
from equiquant.store.file_notes import FileNote, file_note, file_with_prefix

__all__ = [
    "Batch",
    "Delivery",
    "Entry",
    "Feed",
    "FileKey",
    "FileNote",
    "FileRow",
    "LiveMap",
    "Opening",
    "PinRow",
    "Pins",
    "Registry",
    "file_note",
    "file_with_prefix",
]
