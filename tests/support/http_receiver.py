"""An HTTP server on loopback that records the JSON bodies posted to it."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread


class HttpReceiver(ThreadingHTTPServer):
    """Responds to each POST with `status`, and records those it accepts. It blocks while `responsive` is clear."""

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.status, self.max_body_bytes, self.responsive = 200, float("inf"), Event()
        self.request_count, self.bodies, self.paths_and_headers = 0, [], []
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.responsive.set()
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def get_incidents(self):
        """The incidents in all bodies of Windthrow's webhook format."""
        return [incident for body in self.bodies for incident in body["incidents"]]

    def get_status_changes(self):
        return [(incident["key"], incident["status"]) for incident in self.get_incidents() if not incident["repeat"]]

    def __exit__(self, *_):
        self.responsive.set()
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(size := int(self.headers["Content-Length"])))
        self.server.request_count += 1
        self.server.responsive.wait(60)
        if (status := 413 if size > self.server.max_body_bytes else self.server.status) == 200:
            self.server.paths_and_headers.append((self.path, self.headers))
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
