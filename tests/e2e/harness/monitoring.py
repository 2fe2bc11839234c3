"""A worker as its probes see it."""

import urllib.error
import urllib.request

from .tls import free_port


def get(address, path):
    """The status and the body; (None, "") while nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{address}{path}", timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except urllib.error.URLError:
        return None, ""


def watched_worker(world, *flags):
    address = f"127.0.0.1:{free_port()}"
    worker = world.start_worker("--metrics-listen", address, *flags)
    worker.wait_for_log("assigned")
    return worker, address
