"""The ASGI application: the live page, /metrics, /healthz and /readyz. No route changes any state."""

from http import HTTPStatus
from ipaddress import ip_address
from threading import Lock
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from windthrow.service.api.live_page import LivePage
from windthrow.service.status import Status
from windthrow.settings.service import WorkerSettings
from windthrow.web.rendering import ASSET_TYPES, read_asset, render_page


def create_app(
    settings: WorkerSettings, status: Status, registry: CollectorRegistry, page: LivePage, is_loopback: bool
) -> FastAPI:
    """Only the page blocks, so only it uses the thread pool. Probes and scrapes never queue behind it."""
    handlers: dict = dict.fromkeys((HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED), _handle_unknown_route)
    app = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers=handlers)
    app.router.dependencies.append(Depends(_reject_head))

    @app.get("/metrics")
    async def get_metrics() -> Response:
        return _build_response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz")
    async def get_liveness() -> Response:
        return _build_probe_response([] if status.is_alive else ["the worker's loop has stalled"])

    @app.get("/readyz")
    async def get_readiness() -> Response:
        return _build_probe_response(list(status.problems.values()))

    if not settings.page:
        return app
    page_lock = Lock()  # so that the worker shares its core with at most one page request

    @app.get("/")
    def get_page(
        topic: str | None = None, key: str | None = None, search: str = "", host: Annotated[str, Header()] = "localhost"
    ) -> Response:
        if is_loopback and not _is_allowed_host(host, settings):
            return _build_response("to reach the page by this name, set page_url\n", HTTPStatus.FORBIDDEN)
        with page_lock:
            view_model = page.build_page(topic, key, search.strip())
        return _build_response(render_page(view_model), media_type="text/html")

    @app.get("/assets/{name}")
    async def get_asset(name: str) -> Response:
        if name not in ASSET_TYPES:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        # An asset's URL contains its hash.
        return _build_response(read_asset(name), HTTPStatus.OK, ASSET_TYPES[name], "max-age=31536000, immutable")

    return app


async def _reject_head(request: Request) -> None:
    if request.method == "HEAD":  # FastAPI routes it to the GET handler
        raise HTTPException(HTTPStatus.METHOD_NOT_ALLOWED)


async def _handle_unknown_route(request: Request, _: Exception) -> Response:
    if request.method != "GET":
        return _build_response("only GET is supported\n", HTTPStatus.NOT_IMPLEMENTED)
    return _build_response("try /metrics, /healthz or /readyz\n", HTTPStatus.NOT_FOUND)


def _is_allowed_host(host_header: str, settings: WorkerSettings) -> bool:
    """Prevents DNS rebinding, by which any web site could read a page on loopback."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        allowed_names = "localhost", settings.metrics_host, urlsplit(settings.page_url or "").hostname
        return name in allowed_names or bool(ip_address(name))
    except ValueError:
        return False


def _build_probe_response(problems: list[str]) -> Response:
    text = "".join(f"{line}\n" for line in problems or ["ok"])
    return _build_response(text, HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK)


def _build_response(
    body: str | bytes, status_code: int = HTTPStatus.OK, media_type: str = "text/plain", cache_control: str = "no-store"
) -> Response:
    headers = {"Cache-Control": cache_control, "X-Content-Type-Options": "nosniff"}
    return Response(body, status_code, headers, media_type)
