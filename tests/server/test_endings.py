"""However a program or a call ends, its rows are stored or it is told that they are not."""

import asyncio
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest

from equiquant_client import AsyncClient, Client, InvalidArgument, Unavailable
from tests.servers import CLEAN_ENVIRONMENT, COMMAND, Server, eventually, free_address

# Far below the 600 seconds for which these programs would retry, and far above what a loaded machine needs.
SOON_SECONDS = 40


def program(server, code):
    head = f"import asyncio, sys, time, numpy as np, equiquant_client as eq\naddress = {server.address!r}\n"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", head + code], text=True, **pipes)


def test_a_stream_that_is_left_open_is_stored_at_exit(server, client, name):
    model = client.create_scalar(name)
    code = f"stream = eq.Client(address).map({name!r}).stream()\nfor _ in range(99): stream.send(np.ones(10_000))\n"
    for ending in ("", "del stream", "raise SystemExit(3)"):
        assert program(server, code + ending).communicate(timeout=SOON_SECONDS) == ("", "")
    assert model.info().learned["observed"] == 3 * 990_000


def test_a_stream_that_cannot_be_stored_at_exit_says_so(server, client, name):
    client.create_scalar(name)
    code = f"""
client = eq.Client(address)
stream = client.map({name!r}).stream("rig")
client.map({name!r}).stream("rig").close()
try:
    stream.send([1, 2, 3])
except eq.Displaced as error:
    print("was left open", error, file=sys.stderr)
"""
    _, complaint = program(server, code).communicate(timeout=SOON_SECONDS)
    assert complaint.count("was left open") == complaint.count("taken over") == 1


def test_sys_exit_in_a_block_waits_for_longer_than_ctrl_c(own_server):
    code = """
eq.endings.INTERRUPTED_SECONDS = 0
with eq.Client(address) as client, client.map("mic").stream() as stream:
    print(flush=True); input()
    stream.send(np.ones(1000))
    sys.exit(0)
"""
    with own_server.client() as client:
        model = client.create_scalar("mic")
        leaving = program(own_server, code)
        leaving.stdout.readline()
        own_server.pause()
        print(file=leaving.stdin, flush=True)
        time.sleep(0.5)
        assert leaving.poll() is None
        own_server.resume()
        assert leaving.communicate(timeout=SOON_SECONDS) == ("", "")
        assert model.info().learned["observed"] == 1000


def test_sys_exit_says_what_could_not_be_stored(own_server):
    head = """
import signal
signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
client = eq.Client(address, retry_seconds=1)
stream = client.map("mic").stream()
print(flush=True); input()
stream.send([1])
"""
    complaints = {
        "with stream: sys.exit(0)": "0 of the 1 rows sent",
        "with client: sys.exit(0)": "0 of the 1 rows sent",
        "with stream: signal.setitimer(signal.ITIMER_REAL, 0.3)": "ended before the stream into map 'mic'",
    }
    with own_server.client() as client:
        client.create_scalar("mic")
    programs = {program(own_server, head + ending): complaint for ending, complaint in complaints.items()}
    for each in programs:
        each.stdout.readline()
    own_server.kill()
    for each, complaint in programs.items():
        assert complaint in each.communicate("\n", timeout=SOON_SECONDS)[1]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_stores_its_open_stream_after_its_last_thread(server, client, name):
    model = client.create_scalar(name)
    code = f"""
import multiprocessing, threading
def work():
    stream = eq.Client(address).map({name!r}).stream()
    stream.send(np.ones(1000))
    threading.Timer(0.3, stream.send, [np.ones(10)]).start()
multiprocessing.get_context("fork").Process(target=work).start()
"""
    assert program(server, code).communicate(timeout=SOON_SECONDS) == ("", "")
    assert model.info().learned["observed"] == 1010


BLOCKED = {
    "an open stream": """
stream = eq.Client(address, retry_seconds=600).map("mic").stream()
outage()
stream.send([1])
time.sleep(600)
""",
    "a client's block": """
with eq.Client(address, retry_seconds=600) as client:
    streams = [client.map("mic").stream() for _ in range(20)]
    outage()
    for stream in streams:
        stream.send([1])
    time.sleep(600)
""",
    "an async update": """
async def main():
    model = await eq.AsyncClient(address, retry_seconds=600).map("mic")
    outage()
    await asyncio.gather(model.update([1]), model.codebook())
asyncio.run(main())
""",
}


def test_ctrl_c_in_an_outage_is_heeded_and_says_what_was_not_stored(own_server):
    with own_server.client() as client:
        client.create_scalar("mic")
    programs = [program(own_server, f"def outage(): print(flush=True); input()\n{code}") for code in BLOCKED.values()]
    try:
        for each in programs:
            each.stdout.readline()
        own_server.kill()
        for each in programs:
            print(file=each.stdin, flush=True)
        time.sleep(1.5)
        for each in programs:
            each.send_signal(signal.SIGINT)
        for each in programs:
            assert "0 of the 1 rows sent" in each.communicate(timeout=SOON_SECONDS)[1]
    finally:
        for each in programs:
            each.kill()


def test_a_signals_handler_may_close_the_client_during_an_update(server, client, name):
    model = client.create_scalar(name)
    code = f"""
import signal
client = eq.Client(address)
signal.signal(signal.SIGALRM, lambda *_: (client.close(), sys.exit(0)))
model = client.map({name!r})
model.update([1])
signal.setitimer(signal.ITIMER_REAL, 0.3)
while True:
    model.update([1])
"""
    with program(server, code) as running:
        try:
            assert running.communicate(timeout=SOON_SECONDS + 30)[1] == ""
        finally:
            running.kill()
    assert running.returncode == 0
    assert model.info().learned["observed"] > 0


def test_a_cancelled_send_is_learned_whole_and_in_its_place(server, name):
    rows = np.zeros(12_000_000)  # Three times what a stream holds.

    async def main():
        async with AsyncClient(server.address) as client:
            model = await client.create_scalar(name, half_life=10)
            async with model.stream() as stream:
                for last in (False, True):
                    with pytest.raises(TimeoutError):
                        await asyncio.wait_for(stream.send(rows), 0.005)
                    if not last:
                        await stream.send(np.ones(1000))
                        await stream.flush()
                        assert await model.quantiles(0.5) == 1
            assert (await model.info()).learned["observed"] == 2 * len(rows) + 1000

    asyncio.run(main())


def test_a_timeout_ends_calls_and_streams_but_not_a_watch_or_an_idle_stream(own_server):
    with own_server.client() as patient, own_server.client(timeout=1.5) as client:
        patient.create_scalar("mic").update([1])
        model = client.map("mic")
        with model.watch() as watch, model.stream() as stream:
            next(watch)
            time.sleep(1.6)
            stream.send([2])
            assert next(watch).values.tolist() == [1, 2]
        stream = model.stream()
        own_server.pause()
        stream.send([3])
        for call in (model.info, model.codebook, model.stream, lambda: model.update([4]), stream.flush):
            with pytest.raises(Unavailable, match=r"timeout of 1\.5 s") as refusal:
                call()
        assert refusal.value.stored_rows == 0
        own_server.kill()
        with pytest.raises(Unavailable, match=r"timeout of 1\.5 s"):
            model.info()


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf"), "3"])
def test_a_timeout_is_a_number_of_seconds(timeout):
    with pytest.raises(InvalidArgument, match="timeout"):
        Client(timeout=timeout)


def test_a_new_installation_answers_while_it_compiles_and_leaves_no_compiler_behind(tmp_path):
    for ending in (Server.stop, Server.kill):
        with Server(tmp_path, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")}) as server, server.client() as client:
            assert client.list() == []
            assert client.create_scalar("first").update(range(5000)).learned == 5000
            client.delete("first")
            (compiler,) = eventually(psutil.Process(server.process.pid).children)
            assert "compiled the kernels" not in server.log
            assert not ending(server)
            eventually(partial(has_ended, compiler))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_server_that_is_starting_handles_sigterm_itself(tmp_path):
    """Process 1 of a container is not killed by a signal that it does not handle."""
    command = [COMMAND, "serve", "--data", tmp_path / "data", "--listen", free_address(), "--http", free_address()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=CLEAN_ENVIRONMENT) as server:
        try:
            eventually((tmp_path / "data").exists, 120)
            server.terminate()
            assert server.wait(SOON_SECONDS) == 0
        finally:
            server.kill()
