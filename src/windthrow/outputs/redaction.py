"""Removes ignored fields from the copies of the input that outputs carry."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import count
from typing import Any

from windthrow.inputs.json_values import parse_json
from windthrow.inputs.limits import MAX_DEPTH, MAX_VALUES, InvalidMessageError
from windthrow.settings.inputs import compile_field_patterns
from windthrow.settings.loading import ScanSettings
from windthrow.settings.rules import Rule

REDACTED = "[redacted]"

# In these formats a field's name is its path in the record. The others have an envelope, such as Debezium's `after`.
_FORMATS_WITHOUT_ENVELOPE = ("json", "connect", "metricbeat", "schema-registry")
# Their messages give names as values, as in {"key": "token", "value": ...}, so paths do not identify fields.
_FORMATS_WITHOUT_PATHS = ("otlp", "influx")
# Bounds the work for one message. Nodes beyond these limits are removed without being examined.
_MAX_NODES, _MAX_PATH_LENGTH = 2 * MAX_VALUES, 2 * MAX_DEPTH
_REMOVED: Any = object()

_QUOTED_TEXT = re.compile(r"""(?<![\w\\])(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")
_CREDENTIAL_NAME = re.compile(
    r"passw(?:or)?d|passphrase|secret|token|authorization|cookie|credential|(?:api|access|private)[-_. ]?key", re.I
)
_CREDENTIAL_TEXT = re.compile(
    rf"(?:{_CREDENTIAL_NAME.pattern})\w*[\"']?\s*[=:].*"  # password=...
    r"|\bbearer\s+\S+"
    r"|(?<=://)[^/\s@]+(?=@)"  # a URL's user and password
    r"|(?<![\w+/.-])(?=[\w+/.-]*?(?=[a-z]{0,15}\d)(?=\d{0,15}[a-z])[a-z\d]{16})[\w+/.-]+",  # a long random string
    re.I | re.S,
)

type FieldPath = tuple[str | int, ...]


class Redactor:
    """Applies `ignore`, the rules with `kind = "ignore"`, and `include_record`. If in doubt, it removes the data."""

    def __init__(self, settings: ScanSettings, include_record: bool = True) -> None:
        self._settings, self._include_record = settings, include_record
        self._rules = [rule for rule in settings.rules if rule.kind]
        patterns = [*settings.ignore, *(rule.field for rule in self._rules if rule.kind == "ignore")]
        self._has_patterns = bool(patterns)
        self._literals = [_get_longest_literal(pattern) for pattern in patterns]
        # The columns of a table match `ignore` in any letter case.
        self._matches_ignore = compile_field_patterns([pattern.lower() for pattern in settings.ignore])

    def redact_record(self, record: Any, key: str) -> Any:
        """An alert's record without the fields that are ignored for `key`; None if records are omitted."""
        if not self._include_record:
            return None
        if not self._has_patterns:
            return record
        has_envelope = self._settings.format not in _FORMATS_WITHOUT_ENVELOPE
        return self._redact_document(record, self._get_rules(key), has_envelope)

    def redact_evidence(self, name: str, value: float | str | None, key: str) -> float | str | None:
        """A field's value for pages and notifications. Any new text can alert, so credentials in text are masked."""
        if self._rules and _is_ignored_by_rule([name], self._get_rules(key)):
            return REDACTED
        if not isinstance(value, str):
            return value
        return REDACTED if _CREDENTIAL_NAME.search(name) else _CREDENTIAL_TEXT.sub(REDACTED, value)

    def redact_message(self, message: bytes) -> bytes:
        """A dead letter's key or value: JSON without the ignored fields, or else all or none of the bytes."""
        if not self._include_record:
            return b""
        if not self._has_patterns:
            return message
        if self._settings.format not in _FORMATS_WITHOUT_PATHS:
            with suppress(InvalidMessageError, RecursionError):
                documents = parse_json(message)
                # The series key is unknown, so a rule for some keys can remove a field but cannot restore one.
                rules = [rule for rule in self._rules if rule.kind == "ignore" or rule.key == "*"]
                redacted = [self._redact_document(document, rules, has_envelope=True) for document in documents]
                return message if redacted == documents else "\n".join(map(json.dumps, redacted)).encode()
        if self._settings.schema_registry:  # the names are in the schema, so the bytes cannot be searched for them
            return b""
        text = message.replace(b"\0", b"").lower()  # without the zeros, UTF-16 is searched too
        return b"" if any(literal in text for literal in self._literals) else message

    def redact_reason(self, reason: str, message: bytes) -> str:
        """A dead letter's reason, without its quotations of `message` if any of that has to be removed."""
        if _QUOTED_TEXT.search(reason) and self.redact_message(message) != message:
            return _QUOTED_TEXT.sub(REDACTED, reason)
        return reason

    def _get_rules(self, key: str) -> list[Rule]:
        return [rule for rule in self._rules if fnmatchcase(key, rule.key)]

    def _redact_document(self, record: Any, rules: Sequence[Rule], has_envelope: bool) -> Any:
        node_numbers = count()

        def redact_node(node: Any, path: FieldPath) -> Any:
            if next(node_numbers) > _MAX_NODES or len(path) > _MAX_PATH_LENGTH:
                return _REMOVED
            names = _get_field_names(path, has_envelope)
            if any(self._matches_ignore(name.lower()) for name in names):
                return _REMOVED
            if isinstance(node, dict) and node:
                items = ((name, redact_node(item, (*path, str(name)))) for name, item in node.items())
                return {name: item for name, item in items if item is not _REMOVED} or _REMOVED
            if isinstance(node, list) and node:
                elements = (redact_node(item, (*path, index)) for index, item in enumerate(node))
                return [None if item is _REMOVED else item for item in elements]  # the other indexes stay the same
            if has_envelope and isinstance(node, str) and node.lstrip().startswith(("{", "[")):
                with suppress(ValueError):  # MongoDB's documents, and messages that were encoded twice
                    document = json.loads(node)
                    if (redacted := redact_node(document, path)) != document:
                        return redacted if redacted is _REMOVED else json.dumps(redacted)
            return _REMOVED if _is_ignored_by_rule(names or ["value"], rules) else node

        try:
            redacted = redact_node(record, ())
        except RecursionError:  # in JSON text within the record
            return None
        return ({} if isinstance(record, dict) else None) if redacted is _REMOVED else redacted


def _get_field_names(path: FieldPath, has_envelope: bool) -> list[str]:
    """The field names that the node at `path` may have. Within an envelope, they are the suffixes of `path`."""
    if not has_envelope:
        return [".".join(map(str, path))] if path else []
    unnested = tuple(part for part in path if isinstance(part, str))
    names = [".".join(map(str, parts[start:])) for parts in {path, unnested} for start in range(len(parts))]
    if len(path) > 1 and path[-2] in ("labels", "tags"):  # the settings accept either word for a label
        names += [f"labels.{path[-1]}", f"tags.{path[-1]}"]
    return names


def _is_ignored_by_rule(names: Iterable[str], rules: Sequence[Rule]) -> bool:
    """The last rule that matches decides, as in the detector. A rule that ignores an object also covers its members."""
    for rule in reversed(rules):
        patterns = (rule.field, f"{rule.field}.*") if rule.kind == "ignore" else (rule.field,)
        if any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
            return rule.kind == "ignore"
    return False


def _get_longest_literal(pattern: str) -> bytes:
    """ASCII text that occurs in any message with a field that matches `pattern`. It may be empty."""
    name = re.sub(r"\[.*?\]", "*", pattern).removeprefix("labels.").removeprefix("tags.")
    return max(re.findall(rb"[a-z_]+", name.encode().lower()), key=len, default=b"")
