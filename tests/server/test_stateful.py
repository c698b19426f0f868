"""Any sequence of calls and kills leaves the server like the library's maps, given the same calls."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from equiquant import ScalarMap, from_bytes
from equiquant_client import AlreadyExists, NotFound, NotReady

NAMES, LABELS = st.sampled_from("ab"), st.sampled_from("xy")
CHANNELS = st.sampled_from(["observed", "noise"])
BATCHES = st.lists(st.floats() | st.integers(-3, 3), max_size=20).map(lambda values: np.array(values, float))
MOST_KILLS = 8  # Each takes a second or two.


class Expected:
    def __init__(self, model):
        self.model, self.offsets, self.pins = model, {}, {}


class Service(RuleBasedStateMachine):
    def __init__(self, server, kills):
        super().__init__()
        self.server, self.kills, self.client, self.maps = server, kills, server.client(), {}

    def teardown(self):
        for info in self.client.list():
            self.client.delete(info.name)
        self.client.close()

    @initialize()
    def start(self):
        for name in "ab":
            self.create(name)

    @rule(name=NAMES)
    def create(self, name):
        if name in self.maps:
            with pytest.raises(AlreadyExists):
                self.client.create_scalar(name)
        else:
            self.client.create_scalar(name, levels=4, half_life=50)
            self.maps[name] = Expected(ScalarMap(levels=4, half_life=50))

    @rule(name=NAMES, other=NAMES)
    def replace(self, name, other):
        old, snapshot = self.client.map(name), self.client.map(other).to_bytes()
        self.client.delete(name)
        self.client.import_map(name, snapshot)
        copy = Expected(from_bytes(self.maps[other].model.to_bytes()))
        copy.pins = dict(self.maps[other].pins)
        self.maps[name] = copy
        with pytest.raises(NotFound):
            old.update([1])

    @rule(name=NAMES, batch=BATCHES, channel=CHANNELS)
    def update(self, name, batch, channel):
        assert self.client.map(name).update(batch, channel) == self.maps[name].model.update(batch, channel)

    @rule(name=NAMES, producer=LABELS, batch=BATCHES, channel=CHANNELS)
    def stream(self, name, producer, batch, channel):
        expected = self.maps[name]
        with self.client.map(name).stream(producer) as stream:
            assert stream.offset == expected.offsets.setdefault(producer, 0)
            stream.send(batch, channel)
        expected.model.update(batch, channel)
        expected.offsets[producer] += len(batch)

    @rule(name=NAMES, channel=CHANNELS)
    def reset(self, name, channel):
        for model in (self.client.map(name), self.maps[name].model):
            model.reset(channel)

    @rule(name=NAMES, other=NAMES)
    def merge(self, name, other):
        self.client.map(name).merge(self.client.map(other))
        self.maps[name].model.merge(from_bytes(self.maps[other].model.to_bytes()))

    @rule(name=NAMES, label=LABELS, source=CHANNELS)
    def pin(self, name, label, source):
        remote, expected = self.client.map(name), self.maps[name]
        if expected.pins.pop(label, None):
            remote.delete_pin(label)
        try:
            expected.pins[label] = expected.model.codebook(source)
        except NotReady:
            with pytest.raises(NotReady):
                remote.pin(label, source)
        else:
            remote.pin(label, source)

    @precondition(lambda self: any(expected.offsets for expected in self.maps.values()))
    @rule()
    def kill(self):
        if len(self.kills) < MOST_KILLS:
            self.kills.append(self.server.restart())

    @invariant()
    def agrees(self):
        for name, expected in self.maps.items():
            remote = self.client.map(name)
            assert remote.export(pins=False) == expected.model.to_bytes()
            assert {producer.name: producer.offset for producer in remote.producers()} == expected.offsets
            assert {pin.label: remote.codebook(pin=pin.label) for pin in remote.pins()} == expected.pins


def test_the_server_follows_the_model(own_server):
    kills = []
    run_state_machine_as_test(
        lambda: Service(own_server, kills), settings=settings(max_examples=10, stateful_step_count=25)
    )
    assert kills
