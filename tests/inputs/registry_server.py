"""A loopback server with the subset of the Schema Registry API that the serializers and the decoder use."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        registry, subject = self.server, unquote(urlsplit(self.path).path.split("/")[2])
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if schema not in registry.schemas:
            registry.schemas.append(schema)
        versions = registry.subjects.setdefault(subject, [])
        if schema not in versions:
            versions.append(schema)
        self._send_json(200, self._add_id(schema) | {"subject": subject, "version": versions.index(schema) + 1})

    def do_GET(self):
        registry, url = self.server, urlsplit(self.path)
        registry.requests.append((self.path, self.headers["Authorization"]))
        if registry.failure:
            return self._send_json(registry.failure, {"error_code": registry.failure, "message": "unavailable"})
        if registry.format_status and "format=" in url.query:
            return self._send_json(registry.format_status, {"error_code": registry.format_status, "message": "format"})
        [subject] = parse_qs(url.query).get("subject", [None])
        match url.path.split("/")[1:]:
            case ["schemas", "ids", schema_id, *suffix] if (subject, int(schema_id)) in registry.context_ids:
                qualified_subject = registry.context_ids[subject, int(schema_id)]
                if suffix == ["subjects"]:
                    return self._send_json(200, [qualified_subject])
                body = dict(registry.subjects[qualified_subject][0])
            case ["schemas", "ids", _] if subject and subject not in registry.subjects:
                return self._send_json(404, {"error_code": 40401, "message": "Subject not found"})
            case ["schemas", "ids", schema_id] if 0 < int(schema_id) <= len(registry.schemas):
                body = self._add_id(registry.schemas[int(schema_id) - 1])
            case ["schemas", "ids", _]:
                return self._send_json(404, {"error_code": 40403, "message": "Schema not found"})
            case ["subjects", subject, "versions", version]:
                body = self._add_id(registry.subjects[unquote(subject)][int(version) - 1])
                body |= {"subject": unquote(subject), "version": int(version)}
            case _:
                return self._send_json(404, {"error_code": 404, "message": "HTTP 404 Not Found"})
        if body.get("schemaType") == "PROTOBUF" and "format=serialized" not in url.query and ";" not in body["schema"]:
            body["schema"] = 'syntax = "proto3";'  # a real registry returns source text here
        return self._send_json(200, body)

    def _add_id(self, schema):
        return schema | {"id": self.server.schemas.index(schema) + 1}

    def _send_json(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextmanager
def run_registry():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.schemas, server.subjects, server.requests, server.failure = [], {}, [], None
    server.context_ids = {}  # maps a subject and an id outside the default context to the qualified subject
    server.format_status = None  # if set, the HTTP status for requests with a `format` parameter
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
