"""Runs the ASGI application with uvicorn, on a thread of the worker's process."""

import asyncio
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from threading import Thread

from uvicorn import Config, Server
from uvicorn.protocols.http.h11_impl import H11Protocol

from windthrow.errors import SettingsError
from windthrow.settings.service import WorkerSettings

log = logging.getLogger(__name__)

CLIENT_TIMEOUT_SECONDS, SHUTDOWN_TIMEOUT_SECONDS = 10, 1
MAX_REQUEST_HEAD_BYTES = 64 << 10


class _TimeoutProtocol(H11Protocol):
    """Disconnects a client that stalls in sending a request or reading a response, for which uvicorn has no timeout."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, self._abort_if_stalled)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, self._abort_if_stalled)
        super().on_response_complete()

    def _abort_if_stalled(self) -> None:
        if not self.cycle or self.cycle.response_complete or self.flow.write_paused:
            self.transport.abort()


@contextmanager
def run_server(settings: WorkerSettings, create_app: Callable[[bool], Callable]) -> Iterator[str]:
    """Yield the server's URL. `create_app(is_loopback)` runs on its thread, while the worker waits for Kafka."""
    is_ipv6 = ":" in settings.metrics_host
    host = f"[{settings.metrics_host}]" if is_ipv6 else settings.metrics_host
    try:  # asyncio disables Nagle's algorithm only if the protocol is explicit
        with socket.socket(socket.AF_INET6 if is_ipv6 else socket.AF_INET, proto=socket.IPPROTO_TCP) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((settings.metrics_host, settings.metrics_port))
            listener.listen()
            server_socket = listener.dup()  # uvicorn closes it
    except OSError as error:
        raise SettingsError(
            f"cannot serve metrics on {host}:{settings.metrics_port} ({error.strerror}); "
            "set --metrics-port, with 0 for any free port"
        ) from None
    address, port, *_ = server_socket.getsockname()
    config = Config(
        lambda: create_app(ip_address(address).is_loopback),
        factory=True,
        http=_TimeoutProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,
        h11_max_incomplete_event_size=MAX_REQUEST_HEAD_BYTES,
    )
    server, url = Server(config), f"http://{host}:{port}"
    thread = Thread(target=server.run, args=([server_socket],), name="http", daemon=True)
    thread.start()
    log.info("serving %s/metrics, /healthz and /readyz at %s", "the live page, " * settings.page, url)
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join(SHUTDOWN_TIMEOUT_SECONDS)
