"""Nobody is let in: TLS, client certificates and tokens, on both ports."""

import base64
import http.client
import socket
import ssl
from types import SimpleNamespace
from urllib.error import HTTPError

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from equiquant.server.settings import Settings
from equiquant_api.wire.v1 import codebooks_pb2, ingest_pb2, maps_pb2
from equiquant_client import Client, InvalidArgument, PermissionDenied, Unauthenticated, Unavailable
from tests.servers import Server

WRITE, SECOND, READ = "write-token-0123456789", "second-write-token-01234", "read-token-0123456789"
WRITES = {
    *("CreateMap", "DeleteMap", "SetLabels", "ResetChannel", "CopyChannel", "MergeMap", "ImportMap"),
    *("Ingest", "Update", "DeleteProducer", "BeginFile", "EndFile", "CreatePin", "DeletePin"),
}
PATHS = [
    f"/{service.full_name}/{method.name}"
    for module in (maps_pb2, ingest_pb2, codebooks_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    tokens = {"EQUIQUANT_WRITE_TOKEN": f"{WRITE} {SECOND}", "EQUIQUANT_READ_TOKEN": READ}
    with Server(tmp_path_factory.mktemp("guarded"), env=tokens) as running:
        yield running
        assert not any(token in running.log for token in (WRITE, SECOND, READ))


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    blobs = {"ca": authority.cert_pem}
    for role, issuer in (("server", authority), ("client", authority), ("stranger", trustme.CA())):
        issued = issuer.issue_cert("127.0.0.1")
        blobs |= {f"{role}_cert": issued.cert_chain_pems[0], f"{role}_key": issued.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return SimpleNamespace(**{name: folder / name for name in blobs})


def status_of(server, path, token):
    with grpc.insecure_channel(server.address) as channel:
        call = channel.stream_stream(path)(
            iter([b""]), metadata=[("authorization", f"Bearer {token}")] if token else None
        )
        try:
            list(call)
        except grpc.RpcError as failure:
            return failure.code().name
        return "OK"


def http_status(server, path, **headers):
    try:
        server.get(path, **headers)
    except HTTPError as refusal:
        return refusal.code
    return 200


def test_every_call_needs_a_token_and_every_write_a_writing_one(guarded):
    for path in [*PATHS, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]:
        assert {status_of(guarded, path, token) for token in (None, "wrong", WRITE[:-1])} == {"UNAUTHENTICATED"}
        assert (status_of(guarded, path, READ) == "PERMISSION_DENIED") == (path.split("/")[-1] in WRITES)


def test_the_client_sends_its_token(guarded, monkeypatch):
    with guarded.client() as anonymous, pytest.raises(Unauthenticated, match="EQUIQUANT_TOKEN"):
        anonymous.list()
    with guarded.client(token=SECOND) as writer:
        writer.create_scalar("mic").update([1])
    monkeypatch.setenv("EQUIQUANT_TOKEN", READ)
    with guarded.client() as reader:
        assert reader.map("mic").quantize([1]).codes.tolist() == [0]
        with pytest.raises(PermissionDenied, match="read-only"):
            reader.map("mic").update([2])


def test_health_needs_no_token(guarded):
    with grpc.insecure_channel(guarded.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert (health.status, http_status(guarded, "/healthz")) == (health.SERVING, 200)


@pytest.mark.parametrize("path", ["/metrics", "/"])
def test_http_takes_a_bearer_token_or_a_basic_password(guarded, path):
    basic = base64.b64encode(f"anyone:{READ}".encode()).decode()
    offers = {f"Bearer {READ}": 200, f"Basic {basic}": 200, "": 401, "Bearer wrong": 401, "Basic %%é": 401}
    assert {offer: http_status(guarded, path, Authorization=offer) for offer in offers} == offers


def test_a_malformed_request_does_not_put_its_token_in_the_log(guarded):
    with socket.create_connection(("127.0.0.1", int(guarded.http.split(":")[1]))) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {READ}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert READ not in guarded.log


def test_loopback_http_refuses_other_host_names(server):
    hosts = {"localhost:1": 200, "[::1]": 200, "127.0.0.1": 200, "evil.example": 403, "127.0.0.1.evil.example": 403}
    assert {host: http_status(server, "/metrics", Host=host) for host in hosts} == hosts


def test_tls_and_client_certificates_guard_both_ports(tmp_path, pem):
    def scrape(*identity):
        context = ssl.create_default_context(cafile=pem.ca)
        if identity:
            context.load_cert_chain(*identity)
        connection = http.client.HTTPSConnection(server.http, context=context)
        try:
            connection.request("GET", "/metrics")
            return connection.getresponse().status
        finally:
            connection.close()

    options = "--tls-cert", pem.server_cert, "--tls-key", pem.server_key, "--tls-client-ca", pem.ca
    with Server(tmp_path, *options) as server:
        with server.client(ca=pem.ca, cert=pem.client_cert, key=pem.client_key) as client:
            assert client.create_scalar("mic").update([1]).learned == 1
        assert scrape(pem.client_cert, pem.client_key) == 200
        for identity in ({}, {"ca": pem.ca}, {"ca": pem.ca, "cert": pem.stranger_cert, "key": pem.stranger_key}):
            with server.client(retry_seconds=0.1, **identity) as client, pytest.raises(Unavailable, match="TLS"):
                client.list()
        for identity in ((), (pem.stranger_cert, pem.stranger_key)):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                scrape(*identity)


@pytest.mark.parametrize("port", ["listen", "http"])
@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "some.example:1"])
def test_an_open_address_needs_tls_and_a_token(pem, port, address):
    """Only the settings are made, so nothing is bound."""
    tls, token = {"tls_cert": pem.server_cert, "tls_key": pem.server_key}, {"read_tokens": [READ]}
    for partial in ({}, tls, token):
        with pytest.raises(InvalidArgument, match="--insecure"):
            Settings(**{port: address}, **partial)
    for enough in (tls | token, {"insecure": True}):
        assert READ not in repr(Settings(**{port: address}, **enough))


@pytest.mark.parametrize("token", ["", "short", "sixteen chars, spaced"])
def test_a_weak_token_is_refused(token):
    with pytest.raises(InvalidArgument, match="16 or more"):
        Settings(write_tokens=[token])


def test_a_token_is_not_sent_to_another_machine_in_the_clear():
    with pytest.raises(InvalidArgument, match="in the clear"):
        Client("some.example:50061", token=READ)


def test_tls_trusts_the_authorities_of_the_system(pem, tmp_path, monkeypatch):
    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    with Server(tmp_path, "--tls-cert", pem.server_cert, "--tls-key", pem.server_key) as server:
        with server.client(tls=True, connect_seconds=0) as client, pytest.raises(Unavailable):
            client.list()
        monkeypatch.setenv("SSL_CERT_FILE", str(pem.ca))  # OpenSSL's way to replace the system's file.
        with server.client(tls=True) as client:
            assert client.list() == []
