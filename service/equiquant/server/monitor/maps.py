"""Metrics of single maps. Names are unbounded, so only so many maps and columns are exported."""

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from equiquant.server.monitor.quality import GAUGES, Reading, Recent, measure
from equiquant.server.registry import LiveMap, Registry
from equiquant.server.settings import Settings
from equiquant.server.threads import Threads, give_way
from equiquant_api.checks import CHANNELS
from equiquant_api.results import MapInfo

log = logging.getLogger(__name__)

REFRESH_SECONDS = 2.0
CPU_SHARE = 0.03  # Of one core, for measuring quality.


@dataclass
class Followed:
    live: LiveMap
    recent: Recent | None = None
    measured: MapInfo | None = None
    readings: list[Reading] = field(default_factory=list)


class MapCollector(Collector):
    """Follows the first maps that are used, until they are unloaded. A scrape only reads what `refresh` measured."""

    def __init__(self, registry: Registry, settings: Settings) -> None:
        self._loaded = registry.memory.maps
        self._max_maps, self._max_columns = settings.metrics_maps, settings.metrics_columns
        self._followed: dict[str, Followed] = {}
        registry.on_use, registry.on_unload = self._follow, self._forget

    async def refresh(self) -> None:
        """Measure the maps that have changed, one at a time. Runs until cancelled."""
        thread = Threads(1, "monitor", give_way)
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            for name in list(self._followed):
                await asyncio.sleep(await thread.run(self._measure, name) / CPU_SHARE)

    def collect(self) -> Iterator[Metric]:
        followed = list(self._followed.values())
        by_channel = ["map", "channel"]
        learned = CounterMetricFamily(
            "equiquant_samples_learned", "Values learned; a vector map's rows.", labels=by_channel
        )
        skipped = CounterMetricFamily(
            "equiquant_samples_skipped", "Values or rows that were not finite.", labels=by_channel
        )
        ages = GaugeMetricFamily(
            "equiquant_last_sample_age_seconds", "Time since a channel was fed.", labels=by_channel
        )
        gauges = {
            name: GaugeMetricFamily(f"equiquant_{name}", text, labels=["map", "column"])
            for name, text in GAUGES.items()
        }
        columns_left_out = 0
        for one in followed:
            row, info = one.live.row, one.live.info
            for channel in CHANNELS:
                learned.add_metric([row.name, channel], info.learned[channel])
                skipped.add_metric([row.name, channel], info.skipped[channel])
                if fed_at := getattr(row, f"{channel}_at"):
                    ages.add_metric([row.name, channel], time.time() - fed_at)
            names = info.options.names if info.options.kind == "scalar" else ()
            for gauge, column, value in one.readings:
                gauges[gauge].add_metric([row.name, names[column] if names else str(column)], value)
            columns_left_out += max(0, getattr(info.options, "columns", 0) - self._max_columns)
        left_out = GaugeMetricFamily(
            "equiquant_unexported", "Loaded maps, and columns, with no series.", labels=["kind"]
        )
        left_out.add_metric(["maps"], max(0, len(self._loaded) - len(followed)))
        left_out.add_metric(["columns"], columns_left_out)
        yield from (learned, skipped, ages, *gauges.values(), left_out)

    def _follow(self, live: LiveMap) -> None:
        if live.row.name in self._followed or len(self._followed) >= self._max_maps or live.fault:
            return
        followed = self._followed[live.row.name] = Followed(live)
        if (options := live.info.options).kind == "scalar":
            followed.recent = Recent(options.levels, min(options.columns, self._max_columns))
            live.on_learn = followed.recent.add

    def _forget(self, live: LiveMap) -> None:
        if (followed := self._followed.get(live.row.name)) and followed.live is live:
            del self._followed[live.row.name]

    def _measure(self, name: str) -> float:
        """Returns the CPU seconds that it took."""
        start, followed = time.thread_time(), self._followed.get(name)
        if followed and followed.measured is not followed.live.info:
            followed.measured = followed.live.info
            try:
                followed.readings = measure(followed.live.model, followed.recent)
            except Exception:
                log.exception("a map's quality could not be measured", extra={"map": name})
        return time.thread_time() - start
