"""A connection to PostgreSQL that stalls in the middle of a transaction."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

# The protocol's message that runs a statement.
EXECUTE = b"E\0\0\0\x09\0\0\0\0\0"


@contextmanager
def stalling_proxy(postgres, marker):
    """Yields a port and an event. The first statement that holds `marker` reaches the server, and
    sets the event; its connection then stays open and silent until the proxy ends."""
    stalled, ended = threading.Event(), threading.Event()
    address = (postgres.env["PGHOST"], int(postgres.env["PGPORT"]))

    def relay(client, server):
        sent = b""
        while not ended.is_set():
            for source in select.select([client, server], [], [], 0.1)[0]:
                if not (data := source.recv(65536)):
                    return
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

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(address) as server, suppress(ConnectionError):
                relay(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1], stalled
        finally:
            ended.set()
            proxy.shutdown()
