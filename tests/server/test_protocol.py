"""The wire as a client in another language meets it."""

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from equiquant import ScalarMap
from equiquant_api.wire.v1 import (
    codebooks_pb2,
    codebooks_pb2_grpc,
    ingest_pb2,
    ingest_pb2_grpc,
    maps_pb2,
    maps_pb2_grpc,
)


def rows(*values, **segment):
    return {"rows": {"values": values}, **segment}


def ingest(channel, *requests):
    """The acknowledged offsets, and the call's status."""
    call = ingest_pb2_grpc.IngestServiceStub(channel).Ingest(ingest_pb2.IngestRequest(**fields) for fields in requests)
    offsets = []
    try:
        offsets.extend(response.offset for response in call)
    except grpc.RpcError:
        return offsets, call.code().name
    return offsets, "OK"


def test_typed_numbers_with_every_default(channel, name):
    created = maps_pb2_grpc.MapServiceStub(channel).CreateMap(
        maps_pb2.CreateMapRequest(map={"name": name, "scalar": {}})
    )
    assert (created.map.scalar.levels, created.map.scalar.rule) == (32, "mer")
    assert ingest(channel, {"open": {"map": {"name": name}}, "segments": [rows(1, 2)]}) == ([2], "OK")
    quantize = codebooks_pb2_grpc.CodebookServiceStub(channel).Quantize
    request = codebooks_pb2.QuantizeRequest(map={"name": name}, samples={"values": [2, 0]})
    [first] = quantize(iter([request]))
    assert (first.codes.values, first.codebooks[0].thresholds) == ([1, 0], [1.5])
    request.known_ids.append(first.codebooks[0].id)
    assert list(next(quantize(iter([request]))).codebooks) == [codebooks_pb2.Codebook(id=first.codebooks[0].id)]


def test_requests_sent_again_are_passed_over_and_a_gap_is_refused(channel, client, name):
    model, opening = client.create_scalar(name), {"map": {"name": name}, "token": "secret"}
    first, second = {"offset": 0, "segments": [rows(1, 2)]}, {"offset": 2, "segments": [rows(3)]}
    assert ingest(channel, first | {"open": opening}) == ([2], "OK")
    assert ingest(channel, first | {"open": opening}, second) == ([3], "OK")
    assert ingest(channel, {"open": opening, "offset": 9, "segments": [rows(4)]}) == ([3], "ABORTED")
    assert model.info().learned["observed"] == 3


@pytest.mark.parametrize(
    "bad",
    [
        rows(1, channel=7),
        rows(1, 2, batch_rows=[1, 2]),
        rows(1, timestamp=5),
        {"rows": {"values": [1, 2], "shape": [1, 2]}},
    ],
)
def test_a_request_is_learned_whole_or_not_at_all(channel, client, name, bad):
    model = client.create_scalar(name)
    good = {"open": {"map": {"name": name}}, "segments": [rows(1)]}
    assert ingest(channel, good, {"segments": [rows(2), bad]}) == ([1], "INVALID_ARGUMENT")
    assert model.info().learned["observed"] == 1


def test_a_call_without_its_opening_is_refused(channel):
    assert ingest(channel) == ingest(channel, {"segments": [rows(1)]}) == ([], "INVALID_ARGUMENT")


def test_bytes_that_are_no_message_are_refused(channel):
    with pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary("/equiquant.v1.MapService/CreateMap")(b"\xff\xff\xff")
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_an_import_without_its_last_chunk_creates_nothing(channel, client, name):
    request = maps_pb2.ImportMapRequest(name=name, chunk={"data": ScalarMap().to_bytes()})
    with pytest.raises(grpc.RpcError, match="crc32"):
        maps_pb2_grpc.MapServiceStub(channel).ImportMap(iter([request]))
    assert name not in [info.name for info in client.list()]


def test_reflection_describes_every_service(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    ours = [service for service in database.get_services() if service.startswith("equiquant.v1.")]
    assert [database.FindFileContainingSymbol(service).package for service in ours] == ["equiquant.v1"] * 4
