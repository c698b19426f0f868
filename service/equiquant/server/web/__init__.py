"""The HTTP port: health, metrics and a read-only status page."""
