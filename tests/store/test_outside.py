"""Databases as they are found: pooled, paused, replicated, in another encoding, or old."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.error import HTTPError

import psycopg
import pytest

from equiquant.store import Commit, MapRow, PostgresStore, SqliteStore
from equiquant_api.errors import Unavailable
from equiquant_api.results import MapInfo
from tests.servers import PgBouncer, Server, eventually, free_address

ROW = MapRow("uid", "mic", "{}")


@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="PgBouncer is not installed")
def test_behind_pgbouncer_each_transaction_has_its_settings_and_leaves_none(postgres):
    url = postgres.database()
    with psycopg.connect(url, autocommit=True) as db:
        db.execute(f"ALTER DATABASE {db.info.dbname} SET synchronous_commit = off")
    settings = "SELECT current_setting('synchronous_commit'), current_setting('lock_timeout')"
    with PgBouncer(url) as pooler, closing(PostgresStore(pooler.url)) as store:
        store.create(ROW, b"state", max_maps=9)
        for _ in range(8):
            store.commit([Commit(ROW, b"new", {})])
            with psycopg.connect(pooler.url, autocommit=True) as neighbour:
                assert neighbour.execute(settings).fetchone() == ("off", "0")
                neighbour.execute("RESET ALL")
            with store._transaction() as db:
                assert db.exec_driver_sql(settings).one() == ("on", "10s")
        assert store.load(ROW.uid).snapshot == b"new"


def test_a_url_may_name_several_hosts(postgres):
    url = postgres.database().replace("@", f"@{free_address()},")
    with closing(PostgresStore(url)) as store:
        assert store.create(ROW, b"state", max_maps=9) is None


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding_keeps_any_name(postgres, tmp_path, encoding):
    url = postgres.database(f"--encoding={encoding}", "--locale=C", "--template=template0")
    with Server(tmp_path, store=url) as server, server.client(retry_seconds=5) as client:
        client.create_scalar("mic", columns=["温度", "é"]).update([[1, 2]])
        assert server.stop() == 0
    with closing(PostgresStore(url)) as store:
        assert MapInfo.model_validate_json(store.get("mic").info).names == ("温度", "é")


def test_a_paused_database_fails_calls_and_health_and_does_not_hold_up_a_stop(postgres, tmp_path):
    def health():
        try:
            return server.get("/healthz").decode()
        except HTTPError as refusal:
            return refusal.read().decode()

    with Server(tmp_path, store=postgres.database()) as server, server.client() as client, ThreadPoolExecutor() as pool:
        model = client.create_scalar("mic")
        with server.client(retry_seconds=0) as hasty, postgres.paused():
            updating = pool.submit(model.update, [1, 2, 3])
            with pytest.raises(Unavailable, match="the store failed"):
                hasty.list()
            eventually(lambda: health() == "the store does not answer\n")
            assert server.get("/livez")
        assert updating.result().learned == model.info().learned["observed"] == 3
        eventually(lambda: health() == "ready\n")
        stream = model.stream()
        with postgres.paused():
            stream.send([4])
            assert server.stop() == 0
        stream.abort()


def test_an_old_sqlite_is_refused_by_name(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Unavailable, match=r"needs 3\.35"):
        SqliteStore(tmp_path / "store")


def test_a_commit_needs_room_in_both_the_log_and_the_file(tmp_path, monkeypatch):
    with closing(SqliteStore(tmp_path / "store")) as store:
        store.create(ROW, b"state", max_maps=9)
        monkeypatch.setattr(store, "_free_bytes", lambda: 5_000_000)
        store.commit([Commit(ROW, bytes(2_000_000), {})])
        with pytest.raises(Unavailable, match="disk is full"):
            store.commit([Commit(ROW, bytes(3_000_000), {})])
        assert len(store.load(ROW.uid).snapshot) == 2_000_000
