"""A server in Stripe's place that shows a test each request, and lets it choose the answer."""

import http.client
import threading
import typing
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Request(typing.NamedTuple):
    method: str
    target: str
    body: bytes
    headers: dict

    @property
    def route(self):
        """Such as "GET customers/ID"."""
        _, _, collection, *rest = urlsplit(self.target).path.split("/")
        return f"{self.method} {collection}{'/ID' * len(rest)}"

    @property
    def names(self):
        form = self.body.decode() or urlsplit(self.target).query
        return {name for name, _ in parse_qsl(form, strict_parsing=True)}

    def send(self, url):
        with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
            connection.request(self.method, self.target, self.body or None, self.headers)
            reply = connection.getresponse()
            return reply.status, dict(reply.headers), reply.read()


@contextmanager
def proxy(world, answer):
    """Points the world at a server that answers with answer(request); yields what it saw."""
    exchanges = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, body, dict(self.headers))
            status, headers, reply = answer(request)
            exchanges.append((request, status))
            self.send_response(status)
            for name, value in headers.items():
                if name.lower() == "idempotent-replayed":
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        world.configure(stripe_url=f"http://127.0.0.1:{server.server_port}")
        try:
            yield exchanges
        finally:
            server.shutdown()
