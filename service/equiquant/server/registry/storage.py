"""The way between the loaded maps and the store: its threads, its commits, and the memory for what is in transit."""

from equiquant.kinds import state_bytes
from equiquant.server.registry.committer import CommitListener, Committer
from equiquant.server.registry.stored import Rebuilt, entry_of, rebuild
from equiquant.server.registry.workspace import Workspace
from equiquant.server.threads import BulkThreads, Threads
from equiquant.store import MapRow, Store

LEARNING_THREADS = 1024  # A map uses one at most, so slow maps cannot take them all. They start only as needed.

# The memory that work takes, in multiples of the map's state.
SAVING_COPIES = 2  # The arrays as they are laid out in a snapshot, and its bytes.
LOADING_COPIES = 2  # The snapshot and a journal of its size.
FOLDING_COPIES = LOADING_COPIES + 1 + SAVING_COPIES


class Storage:
    def __init__(self, store: Store, workspace: Workspace, on_commit: CommitListener) -> None:
        self.store = store
        self.workspace = workspace
        self.store_threads = Threads(store.connections, "store")
        self.learning_threads = BulkThreads(LEARNING_THREADS, "learn")
        self.committer = Committer(store, self.store_threads, on_commit)

    async def load(self, row: MapRow) -> Rebuilt:
        """The map as it is stored now, which may be later than the row."""
        async with self.workspace.reserve(LOADING_COPIES * most_bytes(row)):
            state = await self.store_threads.run(self.store.load, row.uid)
            return await self.learning_threads.run(rebuild, state)


def most_bytes(row: MapRow) -> int:
    """The most that a stored map's state can take; 0 if its options are damaged."""
    info = entry_of(row).known
    return state_bytes(info.options) if info else 0
