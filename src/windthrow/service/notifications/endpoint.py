"""Posts JSON to one URL. Any part of a URL except its host may be a secret, so messages contain only the host."""

import logging
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from windthrow.errors import SettingsError
from windthrow.settings.secrets import read_secret

logging.getLogger("httpx").setLevel(logging.WARNING)  # at INFO it logs each request's URL

TIMEOUT_SECONDS = 10
# By OpenSSL's verification error code. Python checks certificates strictly, so it refuses some that curl accepts.
_MISSING_EXTENSIONS = {
    79: "the CA certificate lacks basicConstraints=critical,CA:TRUE or keyUsage=keyCertSign",
    85: "a certificate lacks the extension authorityKeyIdentifier",
    86: "the CA certificate lacks the extension subjectKeyIdentifier",
    89: "the CA certificate's extension basicConstraints is not marked critical",
    92: "the CA certificate lacks the extension keyUsage=critical,keyCertSign",
}


class DeliveryError(Exception):
    """The same request may succeed later."""


class RejectedError(Exception):
    """The receiver rejected the content, so an immediate retry would fail too."""


class TooLargeError(RejectedError):
    """The request body exceeds the receiver's size limit."""


_ERRORS_BY_STATUS = {400: RejectedError, 413: TooLargeError, 422: RejectedError}


class Endpoint:
    def __init__(self, url: str, token_file: Path | None = None, ca_file: Path | None = None) -> None:
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise SettingsError(f"cannot read the certificates in {ca_file}: {error.strerror}") from None
        try:
            parts = httpx.URL(url)
            # Following a redirect would turn the POST into a GET that seems to succeed.
            self._client = httpx.Client(
                auth=(parts.username, parts.password) if parts.userinfo and not token_file else None,
                headers={"Content-Type": "application/json", "User-Agent": "windthrow"},
                verify=context,
                timeout=TIMEOUT_SECONDS,
                follow_redirects=False,
            )
        except httpx.InvalidURL, ValueError, ImportError:  # their texts may quote a password
            raise SettingsError("a receiver's URL, or an HTTP proxy in the environment, is not usable") from None
        self.host = parts.netloc.decode()
        self._url, self._token_file = parts.copy_with(userinfo=b""), token_file
        self._server_time: tuple[datetime, float] | None = None
        """The `Date` header of the last accepted request, and the monotonic time at which it arrived."""
        self._read_auth_header()

    def get_server_time(self) -> datetime:
        """A lower bound on the receiver's clock, usually within a second; the local clock before the first response."""
        if not self._server_time:
            return datetime.now(UTC)
        date, received_at = self._server_time
        return date + timedelta(seconds=time.monotonic() - received_at)

    def post_json(self, body: bytes) -> None:
        try:
            # The response body is never read, so its size does not matter.
            with self._client.stream("POST", self._url, content=body, headers=self._read_auth_header()) as response:
                status, date = response.status_code, response.headers.get("Date", "")
        except httpx.RemoteProtocolError:
            raise DeliveryError("it closed the connection, or its reply is not HTTP") from None
        except (httpx.HTTPError, SettingsError) as error:
            raise DeliveryError(_describe_error(error)) from None
        if not response.is_success:
            raise _ERRORS_BY_STATUS.get(status, DeliveryError)(f"HTTP status {status}")
        with suppress(ValueError):
            self._server_time = parsedate_to_datetime(date).replace(tzinfo=UTC), time.monotonic()

    def _read_auth_header(self) -> dict[str, str]:
        """The file is read for each request, because tokens are rotated."""
        if not self._token_file:
            return {}
        token = read_secret(self._token_file)
        if not (token and token.isascii() and token.isprintable()):
            raise SettingsError(f"{self._token_file} must hold one line of ASCII text")
        return {"Authorization": f"Bearer {token}"}


def _describe_error(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError) and (problem := _MISSING_EXTENSIONS.get(cause.verify_code)):
        return f"its certificate is refused because {problem}; docs/security.md shows how to create one"
    return str(error) or type(error).__name__
