"""The maps of a server: which are in memory, who feeds them, and when they are stored.

All of it lives on the event loop. Learning, snapshots and the store's calls go to threads.
"""

from equiquant.server.registry.live import Batch, LiveMap
from equiquant.server.registry.pins import Pins
from equiquant.server.registry.producers import Feed
from equiquant.server.registry.registry import Entry, Registry
from equiquant.store import PinRow

__all__ = ["Batch", "Entry", "Feed", "LiveMap", "PinRow", "Pins", "Registry"]
