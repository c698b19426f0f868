"""Real servers on loopback, for tests and benchmarks."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from equiquant_client import Client

COMMAND = str(Path(sys.executable).with_name("equiquant"))
CLEAN_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("EQUIQUANT_")}
# subprocess could change the user itself, but only by a full fork, which gRPC does not always survive.
NOT_AS_ROOT = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []


def free_address():
    """A port below those that the system hands out, so that no connection takes it before its server binds."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def run_cli(*words, env=None, **options):
    environment = CLEAN_ENVIRONMENT | (env or {})
    return subprocess.run(
        [COMMAND, *map(str, words)], env=environment, **{"capture_output": True, "text": True, "timeout": 180} | options
    )


class Server:
    """An `equiquant serve` process. It keeps its ports and its store when it is started again."""

    def __init__(self, folder, *options, store=None, env=None, command=COMMAND):
        self.command = command
        self.folder, self.address, self.http = Path(folder), free_address(), free_address()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = self.folder / "data"
        self.options = [*(["--store", store] if store else ["--data", self.data]), *options]
        self.env, self.process = CLEAN_ENVIRONMENT | (env or {}), None

    def start(self):
        command = [self.command, "serve", "--listen", self.address, "--http", self.http, *map(str, self.options)]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        try:
            eventually(lambda: '"event": "ready"' in self.log or self.process.poll() is not None, 280)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Stop gracefully, and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def restart(self):
        self.kill()
        self.start()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def events(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]

    def client(self, **options):
        return Client(self.address, **options)

    def cli(self, *words, **options):
        return run_cli(*words, "--server", self.address, **options)

    def get(self, path, **headers):
        """The body of a page on the HTTP port."""
        request = urllib.request.Request(f"http://{self.http}{path}", headers=headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return reply.read()

    def scrape(self):
        families = text_string_to_metric_families(self.get("/metrics").decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The values of the series with this name and at least these labels."""
        return [one.value for one in self.scrape() if one.name == name and labels.items() <= one.labels.items()]

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


class Postgres:
    """A PostgreSQL server of its own. It refuses to run as root, so root runs it as `nobody`."""

    @staticmethod
    def programs():
        """The folder of PostgreSQL's programs, or None. Debian keeps them off the PATH."""
        found = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)]
        return next((Path(path).resolve().parent for path in found if path), None)

    def __init__(self):
        self.address, self.folder = free_address(), Path(tempfile.mkdtemp(prefix="equiquant-postgres-"))
        if NOT_AS_ROOT:
            shutil.chown(self.folder, "nobody")
        self._run("initdb", "--pgdata=data", "--username=equiquant", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def start(self):
        host, port = self.address.split(":")
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options=-h {host} -p {port} -k ''")
        return self

    def stop(self, mode="immediate"):
        """The default is like a crash."""
        self._run("pg_ctl", "stop", "--pgdata=data", f"--mode={mode}")

    @contextmanager
    def paused(self):
        """Its processes stand still, while the system goes on accepting and acknowledging for them."""
        postmaster = psutil.Process(int((self.folder / "data" / "postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        _signal_each(processes, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_each(processes, signal.SIGCONT)

    def database(self, *options):
        """The URL of a new, empty database. The options are `createdb`'s."""
        name, (host, port) = f"test_{uuid.uuid4().hex}", self.address.split(":")
        self._run("createdb", f"--host={host}", f"--port={port}", "--username=equiquant", *options, name)
        return f"postgresql://equiquant@{self.address}/{name}"

    def _run(self, program, *words):
        command = [*NOT_AS_ROOT, self.programs() / program, *words]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, timeout=120)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class PgBouncer:
    """A pooler in front of one database. All its clients take turns in one session, a transaction at a time."""

    def __init__(self, url):
        database = urllib.parse.urlsplit(url)
        name = database.path.lstrip("/")
        self._address = free_address()
        host, port = self._address.split(":")
        self.url = f"postgresql://equiquant@{self._address}/{name}"
        self._settings = f"""
[databases]
{name} = host={database.hostname} port={database.port} user=equiquant
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
"""

    def __enter__(self):
        with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
            os.fchmod(file.fileno(), 0o644)
            print(self._settings, file=file, flush=True)
            self._process = subprocess.Popen([*NOT_AS_ROOT, "pgbouncer", file.name], stderr=subprocess.DEVNULL)
            eventually(self._listens)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, "PgBouncer has ended"
        with suppress(OSError), socket.create_connection(self._address.split(":")):
            return True
        return False


def _signal_each(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
