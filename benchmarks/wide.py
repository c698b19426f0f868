"""Every verb through every interface, on many sizes of input, with the gaps ranked: python -m benchmarks.wide [REGEX]

The library stands beside a peer. The client's floor is the library's time plus that of sending as many bytes to an idle
gRPC server. The command line's floor is the client's time plus that of starting Python with numpy and grpc.
The expression chooses rows by "case: verb", as in 'waveform.*: denoise'.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.harness import cut, table
from benchmarks.idle_server import idle_server
from benchmarks.wide_cases import CASES
from equiquant import from_bytes
from equiquant_api.limits import CHUNK_BYTES
from tests.servers import Server, run_cli

HEADER = "Verb", "Library, ms", "Peer", "÷ peer", "Client, ms", "÷ floor", "Command, ms", "÷ floor"
PLACEHOLDERS = {"MAP": "bench", "OTHER": "other", "PIN": "before", "INPUT": "x.npy"}


def best(call, prepare=lambda: None, seconds=0.1):
    """The best of at least two runs, and of more if they are short. Each is given what `prepare` returns."""
    times = []
    until = perf_counter() + seconds
    while len(times) < 2 or perf_counter() < until:
        prepared = prepare()
        start = perf_counter()
        call(prepared)
        times.append(perf_counter() - start)
    return min(times)


def preparing(operation, new_map):
    """A function that gives the map for one run."""
    model = new_map()

    def prepare():
        ready = new_map() if operation.cold else model
        operation.prepare(ready)
        return ready

    return prepare


class Bench:
    def __init__(self, server, client, drop):
        self.server = server
        self.client = client
        self.drop = drop
        self.gaps = {}
        self.start_up = best(lambda _: subprocess.run([sys.executable, "-c", "import numpy, grpc"]), seconds=1)

    def measure(self, case, verb):
        operation = getattr(case, verb)()
        snapshot = case.model.to_bytes()
        library = best(operation.call, preparing(operation, lambda: from_bytes(snapshot)))
        peer = best(lambda _: operation.peer())
        prepare_remote = preparing(operation, lambda: self.replace("bench", snapshot))
        client = best(operation.call, prepare_remote)
        ratios = {"library": library / peer, "client": client / (library + self.carry(operation.traffic))}
        row = [verb, 1000 * library, operation.peer_name, ratios["library"], 1000 * client, ratios["client"], "", ""]
        if operation.command:
            np.save(self.server.folder / "x.npy", case.x if operation.rows is None else operation.rows)
            command = self.time_command(operation.command, snapshot, prepare_remote)
            ratios["command line"] = command / (client + self.start_up)
            row[-2:] = 1000 * command, ratios["command line"]

        for interface, ratio in ratios.items():
            key = interface, type(case), verb
            self.gaps[key] = max(self.gaps.get(key, ()), (ratio, interface, verb, str(case)))
        return row

    def time_command(self, commands, snapshot, prepare):
        """The time of the last of these commands."""
        if "OTHER" in commands:
            self.replace("other", snapshot)
        if "PIN" in commands:
            self.client.map("bench").pin("before")
        *earlier, last = commands.split(";")
        for command in earlier:
            self.run(command)
        return best(lambda _: self.run(last), prepare)

    def replace(self, name, snapshot):
        if self.client.list(prefix=name):
            self.client.delete(name)
        return self.client.import_map(name, snapshot)

    def lists(self):
        for count in 1, 100, 1000:
            for index in range(count):
                self.client.create_scalar(f"listed-{index}", exist_ok=True)
            yield count, 1000 * best(lambda _: self.client.list()), 1000 * best(lambda _: self.run("list --json"))

    def carry(self, size):
        messages = cut(np.zeros(max(1, size), np.uint8), CHUNK_BYTES)
        return best(lambda _: self.drop(messages))

    def run(self, command):
        words = [PLACEHOLDERS.get(word, word) for word in command.split()]
        done = run_cli(*words, env={"EQUIQUANT_SERVER": self.server.address}, cwd=self.server.folder)
        assert done.returncode == 0, done.stderr


def main(pattern=""):
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        server.client() as client,
        idle_server() as drop,
    ):
        bench = Bench(server, client, drop)
        for case in CASES:
            verbs = [verb for verb in case.verbs.split() if re.search(pattern, f"{case}: {verb}")]
            if verbs:
                table(str(case), HEADER, (bench.measure(case, verb) for verb in verbs))
        if re.search(pattern, "maps: list"):
            table("Listing", ("Maps", "Client, ms", "Command, ms"), bench.lists())
    header = "Time ÷ peer's or floor", "Interface", "Verb", "Case"
    table("Each verb at its worst, widest gap first", header, sorted(bench.gaps.values(), reverse=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
