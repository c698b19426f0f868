"""When a map's readers get a stand-in."""

import asyncio

from equiquant import ScalarMap
from equiquant.server.registry.readers import Readers


def test_only_a_change_that_has_a_thread_can_be_overdue():
    live, stand_in = ScalarMap(), ScalarMap()

    async def load_stand_in():
        return stand_in

    async def read_during_a_change():
        readers = Readers(live, load_stand_in)
        with readers.changing(patience_seconds=0.01) as change:
            assert await readers.model() is live
            assert not readers.held_up
            change.run(lambda: None)
            assert await readers.model() is stand_in
            assert readers.held_up
        assert await readers.model() is live

    asyncio.run(read_during_a_change())
