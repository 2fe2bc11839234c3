"""Proxies that stall a connection, or hand on its bytes in awkward pieces."""

import selectors
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress

# Messages of PostgreSQL's protocol.
EXECUTE = b"E\0\0\0\x09\0\0\0\0\0"
AUTHENTICATION = b"R"
READY_FOR_QUERY = b"Z\0\0\0\x05"

TLS_RECORD_MAX = 16384


def _address_of(postgres):
    return postgres.env["PGHOST"], int(postgres.env["PGPORT"])


def _traffic(client, server, ended):
    """Yields (source, bytes) until either side or the proxy ends."""
    with selectors.PollSelector() as selector:
        for side in (client, server):
            selector.register(side, selectors.EVENT_READ)
        while not ended.is_set():
            for key, _ in selector.select(0.1):
                if not (data := key.fileobj.recv(65536)):
                    return
                yield key.fileobj, data


@contextmanager
def _proxy(address, relay, ended):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(address) as server, suppress(OSError):
                relay(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1]
        finally:
            ended.set()
            proxy.shutdown()


@contextmanager
def stalling_proxy(postgres, marker):
    """Yields a port and an event. The first statement that holds `marker` reaches the server, and
    sets the event; its connection then stays open and silent until the proxy ends."""
    stalled, ended = threading.Event(), threading.Event()

    def relay(client, server):
        sent = b""
        for source, data in _traffic(client, server, ended):
            if source is server:
                client.sendall(data)
                continue
            start, sent = len(sent), sent + data
            if marker in sent and not stalled.is_set():
                execute = sent.find(EXECUTE, sent.index(marker))
                if execute >= 0:
                    server.sendall(sent[start : execute + len(EXECUTE)])
                    stalled.set()
                    ended.wait()
                    return
            server.sendall(data)

    with _proxy(_address_of(postgres), relay, ended) as port:
        yield port, stalled


@contextmanager
def gated_proxy(postgres, marker):
    """Yields a port and two events. A statement that holds `marker` sets the first, and reaches the
    server only once the second is set."""
    reached, opened, ended = threading.Event(), threading.Event(), threading.Event()

    def relay(client, server):
        for source, data in _traffic(client, server, ended):
            if source is client and marker in data:
                reached.set()
                opened.wait()
            (server if source is client else client).sendall(data)

    with _proxy(_address_of(postgres), relay, ended) as port:
        try:
            yield port, reached, opened
        finally:
            opened.set()


@contextmanager
def forgetful_proxy(port):
    """Yields a port that leads to `port`, and a function. Connections that are open when that is
    called stay open and carry nothing more, as when a firewall has forgotten them."""
    remembered, ended = set(), threading.Event()

    def relay(client, server):
        remembered.add(client)
        for source, data in _traffic(client, server, ended):
            if client in remembered:
                (server if source is client else client).sendall(data)

    with _proxy(("127.0.0.1", port), relay, ended) as own_port:
        yield own_port, remembered.clear


@contextmanager
def large_record_proxy(postgres, certificate):
    """Yields a port that offers TLS. Each long reply ends in a record of the largest size."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.both)
    ended = threading.Event()

    def relay(plain, server):
        plain.recv(8)
        plain.sendall(b"S")
        reply = b""
        with context.wrap_socket(plain, server_side=True) as client:
            for source, data in _traffic(client, server, ended):
                if source is client:
                    server.sendall(data)
                    continue
                reply += data
                if reply.startswith(AUTHENTICATION) or reply[:-1].endswith(READY_FOR_QUERY):
                    client.sendall(reply[:-TLS_RECORD_MAX])
                    client.sendall(reply[-TLS_RECORD_MAX:])
                    reply = b""

    with _proxy(_address_of(postgres), relay, ended) as port:
        yield port


@contextmanager
def recording_proxy(postgres):
    """Yields a port, and a list with all that each connection has sent."""
    connections, ended = [], threading.Event()

    def relay(client, server):
        connections.append(sent := bytearray())
        for source, data in _traffic(client, server, ended):
            if source is client:
                sent += data
            (server if source is client else client).sendall(data)

    with _proxy(_address_of(postgres), relay, ended) as port:
        yield port, connections
