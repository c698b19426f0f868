"""The limits that hold for every map and every server."""

MIB = 1 << 20

# These keep the work of one call, and the size of one reply, within seconds and megabytes.
MAX_SAMPLE_RATE = 10**12
MAX_LEVELS = 4096
# Even the smallest sketch serves this many cells: its usual rank error of 2e-4 is a twentieth of one.
LEVELS_SERVED = 256
MAX_COLUMNS = 4096
MAX_DIM = 4096
MAX_UNITS = 65_536
MAX_COLUMN_NAME = 256  # In characters, so that the names of all columns fit one message.
MAX_STATE_BYTES = 256 * MIB  # A snapshot is one value in the store, and is held in memory whole.
MAX_LABELS = 64  # Of one map. With the next, this keeps a listed map's labels to a few pages of text.
MAX_LABEL_VALUE = 256

MAX_MESSAGE_BYTES = 4 * MIB  # gRPC's default, so that no client needs a setting.
MAX_EXPORTED_PIN_BYTES = 128 * MIB  # An export is held in memory whole, with its pins.
# The state, the pins, and a header with the columns' names.
MAX_SNAPSHOT_BYTES = MAX_STATE_BYTES + MAX_EXPORTED_PIN_BYTES + MAX_MESSAGE_BYTES
MAX_SEGMENTS = 16_384  # In one request. Each costs Python time, however few its rows.

# A time that is further ahead is taken for a mistake, such as milliseconds. It would fade all that came before.
MAX_SECONDS_AHEAD = 86_400

# Large enough to hide gRPC's cost per message, and far enough below its limit to leave room for other fields.
CHUNK_BYTES = MIB
MAX_WHOLE_RESPONSE_BYTES = 2 * CHUNK_BYTES  # A larger response comes in chunks.
