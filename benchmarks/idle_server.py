"""A gRPC server that does nothing with what it is sent: the floor under any service."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from tests.servers import free_address


def serve(address):
    def answer(requests, _):
        for _ in requests:
            yield b""

    server = grpc.server(ThreadPoolExecutor(2))
    server.add_registered_method_handlers("floor", {"Drop": grpc.stream_stream_rpc_method_handler(answer)})
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


@contextmanager
def idle_server():
    """Gives a function that streams arrays to it, one a message, and waits for their acknowledgements."""
    address = free_address()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(address,), daemon=True)
    process.start()
    try:
        with grpc.insecure_channel(address) as channel:
            grpc.channel_ready_future(channel).result(60)
            drop = channel.stream_stream("/floor/Drop")
            yield lambda arrays: sum(1 for _ in drop(array.tobytes() for array in arrays))
    finally:
        process.kill()
