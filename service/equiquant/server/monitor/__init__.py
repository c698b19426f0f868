"""Prometheus metrics: of the server's work, and of how good its quantizers are."""

from equiquant.server.monitor.instruments import Instruments
from equiquant.server.monitor.maps import MapCollector

__all__ = ["Instruments", "MapCollector"]
