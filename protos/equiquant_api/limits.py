"""The limits that hold for every map and every server."""

MIB = 1 << 20

MAX_LEVELS = 4096
MAX_COLUMNS = 4096
MAX_DIM = 4096
MAX_UNITS = 65_536
MAX_COLUMN_NAME = 256
MAX_STATE_BYTES = 256 * MIB
MAX_MESSAGE_BYTES = 4 * MIB
MAX_SNAPSHOT_BYTES = MAX_STATE_BYTES + MAX_MESSAGE_BYTES  # The state, and a header with the columns' names.
MAX_SEGMENTS = 16_384
MAX_SECONDS_AHEAD = 86_400

# Large enough to hide gRPC's cost per message, and far enough below its limit to leave room for other fields.
CHUNK_BYTES = MIB
