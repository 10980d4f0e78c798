"""Fetches each schema once, and distinguishes an invalid message from an unavailable registry."""

import json
import re
import time
from collections.abc import Callable, Hashable
from functools import partial
from subprocess import SubprocessError
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from windthrow.errors import SettingsError
from windthrow.inputs.formats.base import RetryableDecodeError
from windthrow.inputs.formats.registry.avro import create_avro_reader
from windthrow.inputs.formats.registry.protobuf import ProtobufReader
from windthrow.inputs.formats.schema_converters import compile_json_schema
from windthrow.inputs.json_values import parse_json
from windthrow.inputs.limits import InvalidMessageError
from windthrow.inputs.text import quote_value
from windthrow.settings.inputs import InputSettings
from windthrow.settings.secrets import resolve_secret

HEADER_BYTES = 5  # a zero byte and the schema id

_TIMEOUT_SECONDS = 5  # the worker must poll again well within its transaction timeout
_SCHEMA_NOT_FOUND = 40403  # any other 404 comes from a wrong URL or a proxy
_SERIALIZED = "serialized"  # a registry without this format returns source text, or one of `_UNSUPPORTED_STATUSES`
_UNSUPPORTED_STATUSES = (400, 422, 501)
_CONTEXT = re.compile(r":\.[^:]*:")
_ERROR_TTL_SECONDS = 60  # an invalid id is cached for this long, so that its messages do not cause a request each
_MAX_CACHED_IDS = 10_000


class RegistryClient:
    def __init__(self, settings: InputSettings, subject: str | None = None) -> None:
        self._url, self._subject = settings.schema_registry, subject
        try:
            self._client = SchemaRegistryClient(_build_client_config(settings))
        except (OSError, ValueError) as error:
            raise SettingsError(f"cannot set up the Schema Registry's client: {error}") from None
        self.readers: dict[Hashable, Callable[[bytes], Any]] = {}  # by message header
        self._errors: dict[bytes, tuple[float, str]] = {}

    def deserialize(self, message: bytes) -> Any:
        """Return the record of `message` as JSON-compatible values."""
        header = message[:HEADER_BYTES]
        return (self.readers.get(header) or self._load_reader(header))(message[HEADER_BYTES:])

    def is_protobuf(self, message: bytes) -> bool:
        """Valid only directly after `deserialize(message)`."""
        return isinstance(self.readers.get(message[:HEADER_BYTES]), ProtobufReader)

    def _load_reader(self, header: bytes) -> Callable[[bytes], Any]:
        if len(header) < HEADER_BYTES or header[0]:
            cause = "it does not start with a zero byte and a schema id"
            raise InvalidMessageError(f"not a Schema Registry message: {cause}")
        expiry_time, reason = self._errors.get(header, (0.0, ""))
        if time.monotonic() < expiry_time:
            raise InvalidMessageError(reason)
        if len(self._errors) + len(self.readers) > _MAX_CACHED_IDS:
            self._errors, self.readers = {}, {}
        try:
            self.readers[header] = self._create_reader(int.from_bytes(header[1:]))
        except InvalidMessageError as error:
            self._errors[header] = (time.monotonic() + _ERROR_TTL_SECONDS, str(error))
            raise
        return self.readers[header]

    def _create_reader(self, schema_id: int) -> Callable[[bytes], Any]:
        if schema_id >= 2**31:  # ids are signed, and a registry responds to a larger one as to a wrong URL
            raise InvalidMessageError(f"the registry has no schema {schema_id}")
        subject, schema = self._fetch_schema(schema_id)
        try:
            if schema.schema_type == "JSON":
                convert = compile_json_schema(json.loads(schema.schema_str))
                return (lambda payload: convert(read_json(payload))) if convert else read_json
            context = self._fetch_context(schema_id, subject) if subject and schema.references else ""
            if schema.schema_type != "PROTOBUF":
                return create_avro_reader(schema.schema_str, self._add_references(schema_id, schema, context, None, {}))
            schema = self._send_request(schema_id, partial(self._client.get_schema, schema_id, subject), _SERIALIZED)
            return ProtobufReader(schema.schema_str, self._add_references(schema_id, schema, context, _SERIALIZED, {}))
        except RetryableDecodeError, InvalidMessageError:
            raise
        except (OSError, SubprocessError) as error:  # from protoc's process or its temporary files
            cause = quote_value(error, 200)
            raise RetryableDecodeError(f"cannot compile the Protobuf schema {schema_id}: {cause}") from None
        except Exception as error:  # the schema parsers raise many exception types
            raise InvalidMessageError(f"cannot use the schema {schema_id}: {quote_value(error, 200)}") from None

    def _fetch_schema(self, schema_id: int) -> tuple[str | None, Any]:
        """Return the subject that the schema was found under, if any, and the schema.

        An id is unique only within a context, which the registry derives from the subject. Some registries
        reject an id that is not registered under that subject, as with the record name strategy.
        """
        request = partial(self._client.get_schema, schema_id, self._subject)
        if self._subject and (schema := self._send_request(schema_id, request, is_optional=True)):
            return self._subject, schema
        return None, self._send_request(schema_id, partial(self._client.get_schema, schema_id))

    def _fetch_context(self, schema_id: int, subject: str) -> str:
        """Return the prefix, such as `:.staging:`, of the subjects in the schema's references."""
        request = partial(self._client.get_subjects_by_schema_id, schema_id, subject, deleted=True)
        subjects = self._send_request(schema_id, request, is_optional=True)
        return _get_context(subjects[0]) if subjects else ""

    def _add_references(self, schema_id: int, schema: Any, context: str, fmt: str | None, sources: Any) -> Any:
        """Add the transitive references of `schema` to `sources`, each after its dependencies."""
        for reference in schema.references or ():
            if reference.name not in sources:
                subject = reference.subject if _get_context(reference.subject) else context + reference.subject
                request = partial(self._client.get_version, subject, reference.version, True)
                child = self._send_request(schema_id, request, fmt).schema
                self._add_references(schema_id, child, _get_context(subject), fmt, sources)
                sources[reference.name] = child.schema_str
        return sources

    def _send_request(self, schema_id: int, request: Any, fmt: str | None = None, is_optional: bool = False) -> Any:
        """With `is_optional`, return None if the registry lacks the resource or does not support the request."""
        self._client.clear_caches()  # its cache key omits the format
        try:
            return request(fmt=fmt) if fmt else request()
        except SchemaRegistryError as error:
            if is_optional and error.http_status_code in (404, *_UNSUPPORTED_STATUSES):
                return None
            if fmt and error.http_status_code in _UNSUPPORTED_STATUSES:
                return self._send_request(schema_id, request)
            if error.error_code == _SCHEMA_NOT_FOUND:
                raise InvalidMessageError(f"the registry has no schema {schema_id}") from None
            cause = f"it responds with HTTP {error.http_status_code}"
        except Exception as error:  # a transport error of any type is not caused by the message
            cause = quote_value(error, 200)
        raise RetryableDecodeError(f"cannot get the schema {schema_id} from the registry at {self._url}: {cause}")


def _get_context(subject: str) -> str:
    return prefix[0] if (prefix := _CONTEXT.match(subject)) else ""


def _build_client_config(settings: InputSettings) -> dict[str, Any]:
    config: dict[str, Any] = {"url": settings.schema_registry, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
    if settings.schema_registry_ca_file:
        config["ssl.ca.location"] = str(settings.schema_registry_ca_file)
    if settings.schema_registry_username:
        password = resolve_secret(settings.schema_registry_password, settings.schema_registry_password_file)
        config["basic.auth.user.info"] = f"{settings.schema_registry_username}:{password}"
    return config


def read_json(payload: bytes) -> Any:
    documents = parse_json(payload)
    if len(documents) != 1:
        raise InvalidMessageError("not valid JSON: the message does not hold exactly one record")
    return documents[0]
