"""The HTTP interface of a worker that has no partitions."""

import socket
from contextlib import contextmanager
from threading import Event, Thread

import httpx
import pytest

from windthrow.errors import SettingsError
from windthrow.service.api import server
from windthrow.service.operations import Operations
from windthrow.service.status import Status, TopicStatus
from windthrow.settings.loading import Settings

PLAIN_TEXT = "text/plain; charset=utf-8"


@contextmanager
def run_operations(**settings):
    status, stop = Status({"in": TopicStatus()}), Event()
    operations = Operations(Settings.from_mapping({"metrics_port": 0} | settings), status)

    def run_poll_loop():
        while not stop.wait(0.01):
            for observer in operations.observers:
                observer.on_poll_end()

    Thread(target=run_poll_loop, daemon=True).start()
    try:
        with operations.run_in_background(), httpx.Client(base_url=status.url, timeout=60, trust_env=False) as client:
            yield client, status
    finally:
        stop.set()


@pytest.fixture(scope="module")
def client():
    with run_operations(page_url="https://page.example") as (client, _):
        yield client


@pytest.mark.parametrize(
    ("path", "status_code", "content_type", "cache_control"),
    [
        ("/", 200, "text/html; charset=utf-8", "no-store"),
        ("/metrics", 200, "text/plain; version=0.0.4; charset=utf-8", "no-store"),
        ("/healthz?verbose", 200, PLAIN_TEXT, "no-store"),
        ("/readyz", 503, PLAIN_TEXT, "no-store"),
        ("/assets/page.js?0123", 200, "text/javascript; charset=utf-8", "max-age=31536000, immutable"),
        ("/assets/page.css", 200, "text/css; charset=utf-8", "max-age=31536000, immutable"),
        *((path, 404, PLAIN_TEXT, "no-store") for path in ("/assets/page.html", "/metrics/", "/docs", "/openapi.json")),
    ],
)
def test_each_path_has_its_status_and_headers(client, path, status_code, content_type, cache_control):
    response = client.get(path)
    names = "Content-Type", "Cache-Control", "X-Content-Type-Options", "Content-Length"
    assert response.status_code == status_code
    assert [response.headers[name] for name in names] == [
        content_type,
        cache_control,
        "nosniff",
        str(len(response.content)),
    ]


@pytest.mark.parametrize("method", ["POST", "HEAD", "DELETE"])
def test_only_get_is_implemented(client, method):
    assert {client.request(method, path).status_code for path in ("/", "/metrics", "/unknown")} == {501}


def test_the_page_on_loopback_rejects_unknown_host_names(client):
    hosts = "localhost:1", "[::1]:1", "page.example", "other.example", "["
    assert [client.get("/", headers={"Host": host}).status_code for host in hosts] == [200, 200, 200, 403, 403]
    assert client.get("/metrics", headers={"Host": "other.example"}).status_code == 200


def test_an_empty_key_parameter_requests_the_empty_key(client):
    assert ["another worker holds this key" in client.get(path).text for path in ("/?key=", "/")] == [True, False]


def test_probes_follow_the_status_and_the_page_can_be_disabled():
    with run_operations(page=False) as (client, status):
        assert [client.get(path).status_code for path in ("/", "/assets/page.js")] == [404, 404]
        assert client.get("/readyz").text == "starting\n"
        status.problems, status.heartbeat = {}, float("-inf")
        assert (client.get("/readyz").text, client.get("/healthz").status_code) == ("ok\n", 503)


def test_a_port_in_use_raises_settings_error_until_its_server_stops():
    with run_operations() as (client, _):
        port = client.get("/healthz").url.port
        message = rf"127.0.0.1:{port} \(Address already in use\); set --metrics-port"
        with pytest.raises(SettingsError, match=message), run_operations(metrics_port=port):
            pass
    with run_operations(metrics_port=port) as (client, _):
        assert client.get("/healthz").text == "ok\n"


@pytest.mark.parametrize("partial_request", [b"", b"GET /healthz HTT"])
def test_a_client_that_sends_no_complete_request_is_disconnected(client, monkeypatch, partial_request):
    monkeypatch.setattr(server, "CLIENT_TIMEOUT_SECONDS", 0.2)
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(partial_request)
        assert connection.recv(1) == b""
