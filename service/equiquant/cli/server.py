"""The commands that open a store themselves: `serve` and `restore`."""

import gc
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from equiquant.server.settings import Settings
from equiquant_api.errors import Damaged, InvalidArgument

# Importing makes many objects and little garbage, and collections at the usual rate would add a quarter to a start.
STARTING_GC_THRESHOLD = 500_000


def _option(name: str, panel: str, text: str, **more: Any) -> Any:
    """An option that an environment variable can set too, shown in this panel of the help."""
    variable = f"EQUIQUANT_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=text, rich_help_panel=panel, **more)


def _limit(name: str, text: str, least: int = 1) -> Any:
    return _option(name, "Limits", text, min=least)


def _pem(name: str, text: str) -> Any:
    return _option(name, "Access", text, exists=True, dir_okay=False)


Data = Annotated[Path | None, _option("data", "Storage", "The SQLite store's folder.", show_default=str(Settings.data))]
Store = Annotated[str | None, _option("store", "Storage", "A postgresql:// URL, in place of --data.")]


def serve(
    data: Data = None,
    store: Store = None,
    listen: Annotated[str, _option("listen", "Access", "The gRPC address.")] = Settings.listen,
    http: Annotated[str, _option("http", "Access", "The address of metrics and the status page.")] = Settings.http,
    demo: Annotated[bool, _option("demo", "Options", "Feed the map demo-mic with a tune in changing noise.")] = False,
    tls_cert: Annotated[Path | None, _pem("tls-cert", "The certificate chain for both ports.")] = None,
    tls_key: Annotated[Path | None, _pem("tls-key", "Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _pem("tls-client-ca", "Require client certificates from this authority.")
    ] = None,
    write_tokens: Annotated[
        list[str] | None, _option("write-token", "Access", "A read-write token. The variable takes several, spaced.")
    ] = None,
    read_tokens: Annotated[list[str] | None, _option("read-token", "Access", "A read-only token, likewise.")] = None,
    insecure: Annotated[bool, _option("insecure", "Access", "Serve other machines without TLS and a token.")] = False,
    max_maps: Annotated[int, _limit("max-maps", "Stored maps.")] = Settings.max_maps,
    max_streams: Annotated[int, _limit("max-streams", "Open ingest and watch streams.")] = Settings.max_streams,
    max_producers: Annotated[
        int, _limit("max-producers", "Named producers of one map, and likewise its pushed files.")
    ] = Settings.max_producers,
    max_pins: Annotated[int, _limit("max-pins", "Pins of one map.")] = Settings.max_pins,
    memory_mib: Annotated[int, _limit("memory-mib", "Memory for loaded maps.")] = Settings.memory_mib,
    queue_mib: Annotated[int, _limit("queue-mib", "Input queued by all streams together.")] = Settings.queue_mib,
    window_kib: Annotated[
        int,
        _option(
            "window-kib", "Limits", "Input on its way, for each call. Distant senders need more.", min=64, max=65_536
        ),
    ] = Settings.window_kib,
    stall_seconds: Annotated[
        float, _limit("stall-seconds", "How long a client may leave a reply unread, or a short call unfinished.")
    ] = Settings.stall_seconds,
    drain_seconds: Annotated[
        float, _limit("drain-seconds", "How long to go on serving, marked unhealthy, after SIGTERM.", 0)
    ] = Settings.drain_seconds,
    metrics_maps: Annotated[int, _limit("metrics-maps", "Maps that get metrics.", 0)] = Settings.metrics_maps,
    metrics_columns: Annotated[
        int, _limit("metrics-columns", "Columns of a map that get metrics.", 0)
    ] = Settings.metrics_columns,
) -> None:
    """Run a server.

    Examples:

        equiquant serve --demo

        equiquant serve --data /var/lib/equiquant

        EQUIQUANT_WRITE_TOKEN=... equiquant serve --listen 0.0.0.0:50061 --tls-cert cert.pem --tls-key key.pem
    """
    settings = Settings(
        data=_folder(data, store),
        store=store,
        listen=listen,
        http=http,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        write_tokens=write_tokens or (),
        read_tokens=read_tokens or (),
        insecure=insecure,
        max_maps=max_maps,
        max_streams=max_streams,
        max_producers=max_producers,
        max_pins=max_pins,
        memory_mib=memory_mib,
        queue_mib=queue_mib,
        window_kib=window_kib,
        stall_seconds=stall_seconds,
        drain_seconds=drain_seconds,
        metrics_maps=metrics_maps,
        metrics_columns=metrics_columns,
    )

    from equiquant.server.allocator import tune_allocator
    from equiquant.server.signals import exit_on_stop_signals

    exit_on_stop_signals()
    tune_allocator()
    gc.set_threshold(STARTING_GC_THRESHOLD)

    # Logging is set up between the imports, because grpc reads its verbosity when it is imported.
    from equiquant.server.logs import log_as_json

    log_as_json()

    from equiquant.demo import demonstration
    from equiquant.server import main

    main.serve(settings, demonstration(settings) if demo else None)


def restore(
    source: Annotated[Path, typer.Argument(exists=True, help="A backup file, or a stopped server's --data folder.")],
    data: Data = None,
    store: Store = None,
) -> None:
    """Copy all that is in a backup or a SQLite store into another store, all or none.

    Examples:

        equiquant restore nightly.backup --data restored

        equiquant restore equiquant-data --store postgresql://equiquant@db/equiquant
    """
    from equiquant.server.registry import backups
    from equiquant.store import FILE_NAME, open_backup, open_store

    file = source / FILE_NAME if source.is_dir() else source
    try:
        with open_backup(file) as origin, closing(open_store(_folder(data, store), store)) as target:
            count = backups.restore(origin, target)
    except Damaged as damage:
        raise Damaged(f"nothing was restored, since {source} is damaged ({damage})") from None
    typer.echo(f"Restored {count:,} map{'' if count == 1 else 's'}.", err=True)


def _folder(data: Path | None, store: str | None) -> Path:
    if data and store:
        raise InvalidArgument("give --data or --store, not both")
    return data or Settings.data
