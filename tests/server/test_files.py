"""The records of pushed files live and die with what their channel has learned."""

import asyncio

import numpy as np
import pytest

from equiquant_api.errors import Displaced, InvalidArgument, LimitExceeded
from equiquant_api.wire.v1.ingest_pb2 import FileRecord
from equiquant_client import AsyncClient
from tests.servers import Server

ID, OLD, NEW = "1" * 20, "a" * 20, "b" * 20
PREFIX = f"file.observed.a_csv.{ID}."


@pytest.fixture
def model(client, name):
    return client.create_scalar(name)


def pushed(model, channel="observed", rows=5):
    file = model.pushed_file(ID, channel)
    file.begin(OLD)
    with file.stream() as stream:
        stream.send(np.arange(rows), channel)
    file.finish(rows, OLD)
    return file


@pytest.mark.parametrize("verb", ["reset", "copy_channel"])
def test_replacing_a_channel_forgets_its_files_and_nothing_else(client, model, name, verb):
    observed, noise = pushed(model), pushed(model, "noise")
    with model.stream("rig") as stream:
        stream.send([1, 2], "noise")
    model.reset("noise") if verb == "reset" else model.copy_channel(client.create_scalar(f"{name}-other"), "noise")
    assert noise.record() == FileRecord()
    assert observed.record() == FileRecord(offset=5, finished=OLD)
    assert [(producer.name, producer.offset) for producer in model.producers()] == [("rig", 2)]


def test_a_merge_keeps_the_files(model):
    file = pushed(model)
    model.merge(model.to_bytes())
    assert file.record().finished == OLD


def test_a_push_that_outlives_a_reset_leaves_no_record(model):
    file = model.pushed_file(ID)
    file.begin(OLD)
    stream = file.stream()
    stream.send([1, 2, 3])
    stream.flush()
    model.reset("observed")
    with pytest.raises(Displaced, match="reset"), stream:
        stream.send([4])
    with pytest.raises(Displaced, match="reset"):
        file.stream()
    file.finish(3, OLD)
    assert file.record() == FileRecord()
    file.begin(OLD)
    file.finish(3, OLD)  # Nor can it finish the next push.
    assert file.record() == FileRecord(begun=OLD)
    assert model.info().learned["observed"] == 3


def test_a_file_can_be_pushed_with_asyncio(server, model, name):
    async def push():
        async with AsyncClient(server.address) as client:
            file = (await client.map(name)).pushed_file(ID)
            await file.begin(OLD)
            async with file.stream() as stream:
                await stream.send([1, 2])
            await file.finish(stream.offset, OLD)
            return await file.record()

    assert asyncio.run(push()) == FileRecord(offset=2, finished=OLD)


def test_a_files_rows_must_be_of_its_channel(model):
    with pytest.raises(InvalidArgument, match="observed channel"), pushed(model).stream() as stream:
        stream.send([1], "noise")


def test_records_are_limited_and_survive_a_crash_as_does_their_reset(tmp_path):
    with Server(tmp_path, "--max-producers", 2) as server, server.client() as client:
        model = client.create_scalar("mic")
        observed, noise = pushed(model), pushed(model, "noise")
        with pytest.raises(LimitExceeded, match="2 pushed files"):
            model.pushed_file("third").begin(OLD)
        model.reset("noise")
        with observed.stream() as stream:
            stream.send([1])
            server.restart()
            stream.send([2])
        assert (observed.record().offset, model.info().learned["observed"]) == (7, 7)
        assert noise.record() == FileRecord()
        model.pushed_file("third").begin(OLD)


def test_the_calls_of_the_first_releases_push_act_on_the_record(model):
    def notes():
        return {producer.name.removeprefix(PREFIX): producer.offset for producer in model.producers(PREFIX)}

    file = pushed(model)
    assert notes() == {f"done.{OLD}": 0, "rows": 5}

    # Its --again of a changed file, which stops at a bad row.
    model.delete_producer(PREFIX + "rows")
    model.stream(f"{PREFIX}begun.{NEW}").close()
    with model.stream(PREFIX + "rows") as stream:
        assert stream.offset == 0
        stream.send([1, 2])
    model.stream(f"{PREFIX}stopped.{ID}").close()
    assert file.record() == FileRecord(offset=2, begun=NEW, stopped=ID, finished=OLD)
    assert notes() == {f"begun.{NEW}": 0, f"done.{OLD}": 0, "rows": 2, f"stopped.{ID}": 0}

    # Its end of a push.
    replaced = notes().keys() - {"rows"}
    model.stream(f"{PREFIX}done.{NEW}").close()
    for ending in replaced:
        model.delete_producer(PREFIX + ending)
    assert file.record() == FileRecord(offset=2, finished=NEW)

    # Its --again of the same content, whose `done` note is there already.
    model.delete_producer(PREFIX + "rows")
    model.stream(f"{PREFIX}begun.{NEW}").close()
    with model.stream(PREFIX + "rows") as stream:
        stream.send([1, 2])
    model.delete_producer(f"{PREFIX}begun.{NEW}")
    assert file.record() == FileRecord(offset=2, finished=NEW)
    assert model.producers() == []
