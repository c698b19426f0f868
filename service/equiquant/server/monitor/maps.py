"""Metrics of single maps. Names are unbounded, so only so many maps and columns are exported."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from equiquant.kinds import Quantizer
from equiquant.server.monitor.allowance import (
    CAPTURE_BURST_SECONDS,
    CAPTURE_SHARE,
    COMMON_BURST_SECONDS,
    COMMON_SHARE,
    Allowance,
)
from equiquant.server.monitor.drift import drift_from_pin, worst_unexported
from equiquant.server.monitor.quality import BAND_GAUGE, BAND_HELP, GAUGES, Reading, measure
from equiquant.server.monitor.recent import Recent
from equiquant.server.registry import Entry, LiveMap, Pins, Registry
from equiquant.server.settings import Settings
from equiquant.server.threads import Threads, give_way
from equiquant_api.checks import CHANNELS
from equiquant_api.errors import EquiquantError, Unavailable
from equiquant_api.results import MapInfo

log = logging.getLogger(__name__)

REFRESH_SECONDS = 2.0  # Well under any usual scrape interval.
CPU_SHARE = 0.03  # Of one core, for measuring quality.


@dataclass
class Followed:
    """A map that has series."""

    live: LiveMap
    recent: Recent
    readings: list[Reading] = field(default_factory=list)
    measured: MapInfo | None = None
    """The map's info when the readings were taken."""
    pin: Quantizer | None = None
    """Its newest observed pin."""
    pin_uid: str = ""

    @property
    def changed(self) -> bool:
        return self.measured is not self.live.info


class MapCollector(Collector):
    """Follows the first maps that are used, until they are unloaded. A scrape only reads what `refresh` measured."""

    def __init__(self, registry: Registry, settings: Settings) -> None:
        self._thread = Threads(1, "monitor", give_way)
        self._pins = Pins(registry.storage, self._thread, settings.max_pins)
        self._loaded = registry.memory.maps
        self._max_maps = settings.metrics_maps
        self._max_columns = settings.metrics_columns
        self._followed: dict[str, Followed] = {}
        self._allowance = Allowance(COMMON_SHARE, COMMON_BURST_SECONDS)
        registry.on_use = self._follow
        registry.on_unload = self._forget

    async def refresh(self) -> None:
        """Measure the maps that have changed, one at a time. Runs until cancelled."""
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            self._share_out_capture_time()
            await self._find_pins()
            for name in [name for name, one in self._followed.items() if one.changed]:
                cpu_seconds = await self._thread.run(self._measure, name)
                await asyncio.sleep(cpu_seconds / CPU_SHARE)

    def collect(self) -> Iterator[Metric]:
        followed = list(self._followed.values())
        yield from _input_metrics(one.live for one in followed)
        yield from _quality_metrics(followed)
        yield self._unexported(followed)

    def _unexported(self, followed: list[Followed]) -> Metric:
        metric = GaugeMetricFamily("equiquant_unexported", "Loaded maps, and columns, with no series.", labels=["kind"])
        widths = [one.live.info.options.width for one in followed if one.live.info.options.kind == "scalar"]
        metric.add_metric(["maps"], max(0, len(self._loaded) - len(followed)))
        metric.add_metric(["columns"], sum(max(0, width - self._max_columns) for width in widths))
        return metric

    def _follow(self, live: LiveMap) -> None:
        if live.row.name in self._followed or len(self._followed) >= self._max_maps or live.fault:
            return
        options = live.info.options
        columns = min(options.columns, self._max_columns) if options.kind == "scalar" else 1
        recent = Recent(live.model, columns, Allowance(CAPTURE_SHARE, CAPTURE_BURST_SECONDS, self._allowance))
        live.onlooker = recent
        self._followed[live.row.name] = Followed(live, recent)

    def _forget(self, live: LiveMap) -> None:
        followed = self._followed.get(live.row.name)
        if followed and followed.live is live:
            del self._followed[live.row.name]

    def _share_out_capture_time(self) -> None:
        """The maps that are learning get equal parts, so that a busy one cannot starve a quiet one."""
        learning = sum(1 for one in self._followed.values() if one.changed)
        for one in self._followed.values():
            one.recent.allowance.share = CAPTURE_SHARE / max(1, learning)

    async def _find_pins(self) -> None:
        """Look up each map's newest observed pin. If that is another one, the map is due to be measured again."""
        followed = list(self._followed.values())
        try:
            newest = await self._pins.newest([one.live.row.uid for one in followed], "observed") if followed else {}
        except EquiquantError as error:
            log.debug("the pins could not be read", extra={"cause": str(error)})
            return
        for one in followed:
            row = one.live.row
            pin = newest.get(row.uid)
            uid = pin.uid if pin else ""
            if uid == one.pin_uid:
                continue
            try:
                one.pin = (
                    await self._pins.quantizer(Entry(row.name, row.uid, one.live.info), pin.label) if pin else None
                )
            except EquiquantError as error:  # The store may be away, or the map or the pin just deleted.
                log.debug("a map's pin could not be read", extra={"map": row.name, "cause": str(error)})
            else:
                one.pin_uid = uid
                one.measured = None

    def _measure(self, name: str) -> float:
        """Take a map's readings if it has changed, and return the processor seconds that this took."""
        start = time.thread_time()
        followed = self._followed.get(name)
        if followed and followed.changed and not followed.live.readers.held_up:
            followed.measured = followed.live.info
            try:
                followed.readings = _readings(followed)
            except Unavailable:  # A slow change has begun, after which the map is measured again.
                pass
            except Exception:
                log.exception("a map's quality could not be measured", extra={"map": name})
        return time.thread_time() - start


def _readings(followed: Followed) -> list[Reading]:
    model, recent = followed.live.model, followed.recent
    readings = measure(model, recent)
    rows = recent.latest_rows()
    if followed.pin:
        readings += drift_from_pin(followed.pin, rows, recent.columns)
    return readings + worst_unexported(model, rows, recent.columns)


def _input_metrics(maps: Iterable[LiveMap]) -> list[Metric]:
    labels = ["map", "channel"]
    learned = CounterMetricFamily("equiquant_samples_learned", "Values learned; a vector map's rows.", labels=labels)
    skipped = CounterMetricFamily("equiquant_samples_skipped", "Values or rows that were not finite.", labels=labels)
    ages = GaugeMetricFamily("equiquant_last_sample_age_seconds", "Time since a channel was fed.", labels=labels)
    for live in maps:
        for channel in CHANNELS:
            series = [live.row.name, channel]
            learned.add_metric(series, live.info.learned[channel])
            skipped.add_metric(series, live.info.skipped[channel])
            fed_at = live.row.observed_at if channel == "observed" else live.row.noise_at
            if fed_at:
                ages.add_metric(series, time.time() - fed_at)
    return [learned, skipped, ages]


def _quality_metrics(followed: Iterable[Followed]) -> Iterable[Metric]:
    labels = ["map", "column"]
    metrics = {name: GaugeMetricFamily(f"equiquant_{name}", text, labels=labels) for name, text in GAUGES.items()}
    metrics[BAND_GAUGE] = GaugeMetricFamily(f"equiquant_{BAND_GAUGE}", BAND_HELP, labels=[*labels, "band"])
    for one in followed:
        options = one.live.info.options
        names = options.names if options.kind == "scalar" else ()
        for reading in one.readings:
            column = names[reading.column] if names else str(reading.column)
            band = [reading.band] if reading.band else []
            metrics[reading.gauge].add_metric([one.live.row.name, column, *band], reading.value)
    return metrics.values()
