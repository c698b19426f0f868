"""`Update` and `QuantizeBatch`, and the work that the event loop does itself."""

import subprocess
import sys
import textwrap

import grpc
import numpy as np
import pytest

from equiquant_api.wire.tensors import fill_tensor
from equiquant_api.wire.v1.codebooks_pb2 import QuantizeBatchRequest
from equiquant_api.wire.v1.codebooks_pb2_grpc import CodebookServiceStub
from equiquant_api.wire.v1.ingest_pb2 import UpdateRequest
from equiquant_api.wire.v1.ingest_pb2_grpc import IngestServiceStub


def test_an_update_that_wrongly_claims_to_be_a_first_attempt_is_not_learned_twice(client, channel, name):
    model = client.create_scalar(name)
    update = IngestServiceStub(channel).Update
    rows = {"rows": {"values": [1, 2, np.nan]}}
    request = UpdateRequest(map={"name": name}, request_id="once", segments=[rows], first_attempt=True)
    first = update(request)
    assert (first.learned, first.skipped) == (2, 1)
    with pytest.raises(grpc.RpcError) as failure:
        update(request)
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
    request.first_attempt = False
    assert update(request) == first
    assert model.info().learned["observed"] == 2


def test_codebooks_too_large_for_one_response_are_refused_and_the_client_streams_them(client, channel, name, rng):
    model = client.create_scalar(name, levels=256, columns=512)
    rows = rng.normal(size=(600, 512))
    model.update(rows)
    request = QuantizeBatchRequest(batch={"map": {"name": name}})
    fill_tensor(request.batch.samples, rows[:1])
    with pytest.raises(grpc.RpcError, match="Quantize has no limit"):
        CodebookServiceStub(channel).QuantizeBatch(request)
    assert model.quantize(rows[:1]).codes.shape == (1, 512)


@pytest.mark.usefixtures("server")  # It fills the cache.
def test_quick_work_compiles_nothing_after_warming_up():
    """The compiler would hold up the event loop. Another process is used, in which no test has compiled anything."""
    program = """
        import numpy as np
        from numba.core import event
        from equiquant import ScalarMap, warm

        assert not warm.is_warm()
        warm.warm_up()
        assert warm.is_warm() and warm.is_compiled()
        rng = np.random.default_rng(0)
        kinds = [{}, {"levels": 256}, {"half_life": 99}, {"half_life_seconds": 9}, {"sample_rate": 16_000}]
        with event.install_recorder("numba:compiler_lock") as compiler:
            for options in kinds:
                for columns, dtype in (1, "f4"), (1, "f8"), (3, "f4"), (3, "i2"), (1, "c8"), (2, "c16"):
                    model = ScalarMap(columns=columns, complex="c" in dtype, **options)
                    denoising = model.denoising()
                    for count in 1, 50, 4000, 4000, 4000, 4000:
                        rows = (rng.normal(size=(count, columns)) * count).astype(dtype)
                        rows.setflags(write=False)
                        model.update(rows), model.update(rows[:9], "noise")
                        model.quantize(rows), model.to_bytes()
                        if "sample_rate" in options:
                            denoising.follow(model), denoising.push(rows)
                        else:
                            model.update(rows, weights=np.ones(count))
                        if "half_life_seconds" in options:
                            model.update(rows, timestamp=np.arange(count) + 1e9)
                    assert not compiler.buffer, (options, columns, dtype)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=280)
