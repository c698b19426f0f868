"""What a stream makes of its sends, on the way to the wire."""

import numpy as np
import pytest

from equiquant_api.errors import InvalidArgument
from equiquant_api.wire.convert import CHANNEL
from equiquant_api.wire.tensors import from_tensor
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest
from equiquant_client.outbox import Outbox


@pytest.mark.parametrize("rows", [1, 31, 32, 4096, 300_000])  # Lengths of one, two and three bytes.
def test_protobuf_reads_a_request_as_it_was_sent(rng, rows):
    values = rng.integers(0, 999, (rows, 2), np.int16)
    outbox = Outbox(width=2, capacity_bytes=2**30)
    outbox.start_at(7)
    outbox.add(values[:1], (), "observed", None, 0, continues=False)
    outbox.add(values, (), "observed", None, 0, continues=False)
    outbox.add(values[:1], (), "observed", None, 0, continues=True)
    outbox.add(values[:1].astype(">f4"), ("a", "é"), "noise", 1.5, 0, continues=False)
    outbox.seal()
    request = IngestRequest.FromString(outbox.next_request())
    joined, single = request.segments
    assert (request.offset, joined.batch_rows, single.batch_rows) == (7, [1, rows + 1], [])
    np.testing.assert_array_equal(from_tensor(joined.rows), np.concatenate([values[:1], values, values[:1]]))
    np.testing.assert_array_equal(from_tensor(single.rows), values[:1])
    assert (CHANNEL.word(single.channel), single.timestamp, single.rows.names) == ("noise", 1.5, ["a", "é"])


def test_a_sound_array_vouches_for_no_unsound_one(client, name):
    with client.create_scalar(name).stream() as stream:
        stream.send(np.ones(3))
        stream.send(np.array([], str))
        for unsound in (np.array(1.0), np.ones((3, 2)), np.ones(3, complex), np.array(["1"])):
            with pytest.raises(InvalidArgument):
                stream.send(unsound)
        stream.send(np.ma.masked_equal([1.0, 2.0], 2))
        stream.send(np.ones(0))
    assert stream.counts == (4, 1)
