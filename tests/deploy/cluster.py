"""Nodes behind a real HAProxy that runs the shipped configuration, all on loopback."""

import csv
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import trustme

from equiquant_client import Client
from tests.deploy.programs import DEPLOY
from tests.servers import Server, eventually, free_address

TOKEN = "a-token-for-loopback-only"


def write_certificates(folder):
    """One certificate for the proxy and the nodes, laid out like a Kubernetes secret."""
    authority = trustme.CA()
    issued = authority.issue_cert("equiquant", "127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    issued.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    issued.private_key_pem.write_to_path(folder / "tls.key")


class Cluster:
    """The proxy lists `size` nodes and the spares. Entering starts all but the spares."""

    def __init__(self, folder, store, size, spares=0, tls=True):
        self.folder, self.address, self._size, self._tls = Path(folder), free_address(), size, tls
        self.folder.mkdir(parents=True, exist_ok=True)
        write_certificates(self.folder)
        options = ["--write-token", TOKEN, "--drain-seconds", 2]
        if tls:
            options += ["--tls-cert", self.folder / "tls.crt", "--tls-key", self.folder / "tls.key"]
        self.nodes = [Server(self.folder / f"node{index}", *options, store=store) for index in range(size + spares)]
        self._stats, self._running = free_address(), ExitStack()

    def client(self, address=None, **options):
        """Of the proxy, unless a node's address is given."""
        trust = {"ca": self.folder / "ca.crt"} if self._tls else {}
        return Client(address or self.address, **{"token": TOKEN} | trust | options)

    def start(self, node):
        self._running.enter_context(node)
        eventually(lambda: self.status(node)["status"] == "UP")

    def status(self, node):
        """The proxy's view of a node. `scur` counts its open calls, and `stot` all its calls."""
        host, port = self._stats.split(":")
        with suppress(ConnectionRefusedError), socket.create_connection((host, port)) as stats:
            stats.sendall(b"show stat\n")
            with stats.makefile() as lines:
                return next(row for row in csv.DictReader(lines) if row["svname"] == node.folder.name)
        assert self.proxy.poll() is None, (self.folder / "log").read_text()
        return {"status": "no proxy yet"}

    def __enter__(self):
        with ExitStack() as starting:
            starting.push(self)
            self._start_proxy()
            with ThreadPoolExecutor() as threads:
                list(threads.map(self.start, self.nodes[: self._size]))
            starting.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def _start_proxy(self):
        lines = ["global", f"stats socket ipv4@{self._stats}", "backend nodes from routing"]
        lines += [f"server {node.folder.name} {node.address} port {node.http.split(':')[1]}" for node in self.nodes]
        (self.folder / "nodes.cfg").write_text("\n".join([*lines, ""]))
        settings = {"PROXY_LISTEN": self.address}
        settings |= {"PROXY_TLS": str(self.folder)} if self._tls else {"PROXY_INSECURE": "yes"}
        command = ["haproxy", "-f", DEPLOY / "haproxy" / "haproxy.cfg", "-f", self.folder / "nodes.cfg"]
        with (self.folder / "log").open("w") as log:
            self.proxy = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
        self._running.callback(self.proxy.wait)
        self._running.callback(self.proxy.kill)
