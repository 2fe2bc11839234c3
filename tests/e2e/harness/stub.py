"""Runs chargeonce-stub on a free loopback port and wraps its control API (docs/stub.md)."""

import json
import ssl
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from .paths import STUB


class Stub:
    """One stub process. Use it as a context manager, or call stop().

    Keyword arguments are settings, as for configure(). `tls` is (certificate, key).
    """

    def __init__(self, binary=STUB, *, port=0, tls=None, **settings):
        command = [binary, "--listen", f"127.0.0.1:{port}"]
        handlers = [urllib.request.ProxyHandler({})]
        if tls:
            command += ["--tls-cert", tls[0], "--tls-key", tls[1]]
            context = ssl.create_default_context(cafile=tls[0])
            handlers.append(urllib.request.HTTPSHandler(context=context))
        self._opener = urllib.request.build_opener(*handlers)
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            self.url = self.process.stdout.readline().strip()
            assert self.url, "chargeonce-stub did not start"
            self.configure(**settings)
        except BaseException:
            self.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.terminate()
        self.process.wait(timeout=30)
        self.process.stdout.close()

    def configure(self, **settings):
        """The stub's flags: latency_ms=500, endpoint_rate_limit=25, faults={"decline": 0.1}, ..."""
        return self._post("config", **settings)

    def script(self, payment_id=None, *steps, repeat=False, **match):
        """script("order_1", "charge_cut", "429"), or script(None, "decline", customer="cus_1")."""
        self._post("scripts", id=payment_id, steps=steps, repeat=repeat, **match)

    def script_cancel(self, payment_id, *steps, repeat=False):
        """The same for the requests that cancel the payment's PaymentIntents."""
        self._post("cancel_scripts", id=payment_id, steps=steps, repeat=repeat)

    def outage(self, mode, scope="all", after=0):
        self._post("outage", mode=str(mode), scope=scope, after=after)

    def recover(self):
        self.outage("none")

    def release(self, payment_id=None):
        """Ends hangs and completes late charges. Returns how many."""
        return self._post("release", id=payment_id)["released"]

    def settle(self, payment_id, succeed=True, **codes):
        self._post("settle", id=payment_id, succeed=succeed, **codes)

    def complete(self, stripe_id):
        """The customer pays a PaymentIntent that failed. False when it cannot be paid."""
        return self._post("complete", id=stripe_id)["completed"]

    def expire_keys(self):
        self._post("expire_keys")

    def api_key(self, key, access):
        self._post("api_keys", key=key, access=access)

    def customer(self, customer_id, state="default", payment_method=None):
        self._post("customers", id=customer_id, state=state, payment_method=payment_method)

    def insert(self, customer, amount, **fields):
        """Adds payments that the record does not count. Returns the first one's Stripe id."""
        return self._post("payments", customer=customer, amount=amount, **fields)["stripe_id"]

    def reset(self):
        self._post("reset")

    def summary(self):
        return self._get("summary")

    def charges(self, payment_id=None):
        """The payments that moved money, oldest first."""
        return self._get("charges", payment_id)

    def payments(self, payment_id=None):
        """Every payment, declined, processing and inserted ones included."""
        return self._get("payments", payment_id)

    def requests(self, payment_id=None):
        """{"count": N, "keys": [...]} of one payment's create requests, or a dict of all by id."""
        found = self._get("requests", payment_id)
        return found if payment_id is None else found.get(payment_id, {"count": 0, "keys": []})

    def _get(self, path, payment_id=None):
        query = "" if payment_id is None else "?" + urllib.parse.urlencode({"id": payment_id})
        return self._call(path + query, None)

    def _post(self, path, **fields):
        body = {name: value for name, value in fields.items() if value is not None}
        return self._call(path, json.dumps(body).encode())

    def _call(self, path, body):
        try:
            with self._opener.open(f"{self.url}/_stub/{path}", body, timeout=60) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            with error:
                raise ValueError(json.load(error)["error"]["message"]) from None
