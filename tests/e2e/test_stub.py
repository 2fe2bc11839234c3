"""The stub itself: every other test trusts its record, so it is checked without the product."""

import http.client
import json
import resource
import subprocess
import time
from collections import namedtuple
from contextlib import ExitStack, closing
from urllib.parse import urlencode, urlsplit

import pytest
import stripe

from harness import wait_until
from harness.paths import STUB
from harness.stub import Stub

Reply = namedtuple("Reply", "status body headers")
CUT = (ConnectionError, http.client.IncompleteRead)
CARD = {"customer": "cus_1", "payment_method": "pm_card_visa"}
INTENT = {"amount": 500, "currency": "usd", "confirm": True, "off_session": True, **CARD}


@pytest.fixture
def stub():
    with Stub() as running:
        yield running


def encode(form):
    return urlencode(form) if isinstance(form, dict) else form


def send(stub, path, form=None, key=None, api_key="sk_test_1"):
    connection = http.client.HTTPConnection(urlsplit(stub.url).netloc, timeout=30)
    headers = {"Authorization": f"Bearer {api_key}"} | ({"Idempotency-Key": key} if key else {})
    connection.request("POST" if form else "GET", path, encode(form), headers)
    return connection


def receive(connection):
    with closing(connection), connection.getresponse() as reply:
        body = reply.read()
        is_json = reply.headers["Content-Type"] == "application/json"
        return Reply(reply.status, json.loads(body) if is_json else body, reply.headers)


def begin(stub, payment_id="order_1", key=None, api_key="sk_test_1", **changes):
    form = INTENT | {"metadata[chargeonce_id]": payment_id} | changes
    return send(stub, "/v1/payment_intents", form, key or f"key_{payment_id}", api_key)


def create(*args, **kwargs):
    return receive(begin(*args, **kwargs))


def get(stub, path, api_key="sk_test_1"):
    return receive(send(stub, path, api_key=api_key))


def status_of(connection):
    try:
        return receive(connection).status
    except CUT:
        return "cut"


def official_client(stub, **options):
    return stripe.StripeClient("sk_test_1", base_addresses={"api": stub.url}, **options).v1


def test_official_client_creates_and_replays(stub):
    intents = official_client(stub).payment_intents
    text = 'a&b=c%20+"\\\r\né'
    params = INTENT | {"description": text, "metadata": {"chargeonce_id": text}}
    first = intents.create(params, {"idempotency_key": "k"})
    again = intents.create(dict(reversed(params.items())), {"idempotency_key": "k"})
    with pytest.raises(stripe.IdempotencyError):
        intents.create(params | {"amount": 501}, {"idempotency_key": "k"})

    assert (first.status, first.description, first.livemode) == ("succeeded", text, False)
    assert again.id == intents.retrieve(first.id).id == first.id
    assert "Idempotent-Replayed" not in first.last_response.headers
    assert again.last_response.headers["Idempotent-Replayed"] == "true"
    assert [(c["id"], c["amount"], c["key"]) for c in stub.charges()] == [(text, 500, "k")]
    assert stub.requests(text) == {"count": 3, "keys": ["k"]}


def test_official_client_sees_a_decline(stub):
    client = official_client(stub)
    with pytest.raises(stripe.CardError) as raised:
        client.payment_intents.create(INTENT | {"payment_method": "pm_card_chargeDeclined"})

    intent = raised.value.error.payment_intent
    assert (raised.value.code, intent.status) == ("card_declined", "requires_payment_method")
    assert intent.last_payment_error.decline_code == "generic_decline"
    assert [(c.status, c.payment_intent) for c in client.charges.list()] == [("failed", intent.id)]
    assert (stub.summary()["declines"], stub.charges()) == (1, [])


def test_official_client_cancels_only_an_intent_that_can_still_be_paid(stub):
    intents = official_client(stub).payment_intents
    failed = {}
    for step in ("decline", "unconfirmed"):
        for fate in ("canceled", "completed"):
            stub.script(fate, step)
            with pytest.raises(stripe.StripeError) as raised:
                intents.create(INTENT | {"metadata": {"chargeonce_id": fate}})
            failed[fate] = raised.value.error.payment_intent
        assert intents.cancel(failed["canceled"].id).status == "canceled"
        assert [stub.complete(intent.id) for intent in failed.values()] == [False, True]
        for intent, status in zip(failed.values(), ("canceled", "succeeded"), strict=True):
            with pytest.raises(stripe.InvalidRequestError) as refused:
                intents.cancel(intent.id)
            assert refused.value.code == "payment_intent_unexpected_state"
            assert intents.retrieve(intent.id).status == status
    assert (raised.value.http_status, intent.status) == (400, "requires_confirmation")
    assert [charge["id"] for charge in stub.charges()] == ["completed"] * 2
    with pytest.raises(stripe.InvalidRequestError, match="No such"):
        intents.cancel("pi_none")


def test_official_client_sees_a_failed_debit_and_the_faults_of_its_cancel(stub):
    intents = official_client(stub, max_network_retries=0).payment_intents
    stub.script("debit", "processing")
    debit = intents.create(INTENT | {"metadata": {"chargeonce_id": "debit"}}).id
    with pytest.raises(stripe.InvalidRequestError):
        intents.cancel(debit)
    stub.settle("debit", False, decline_code="lost_card", advice_code="do_not_try_again")
    error = intents.retrieve(debit).last_payment_error
    assert (error.decline_code, error.advice_code) == ("lost_card", "do_not_try_again")

    stub.script_cancel("debit", "500", "charge_cut_body")
    for status in ("requires_payment_method", "canceled"):
        with pytest.raises((stripe.APIError, stripe.APIConnectionError)):
            intents.cancel(debit)
        assert intents.retrieve(debit).status == status


def test_official_client_pages_newest_first(stub):
    stub.insert("cus_1", 1, count=150, created=2000, metadata={"n": "new{n}"})
    stub.insert("cus_1", 1, count=100, created=1000, metadata={"n": "old{n}"})
    stub.insert("cus_2", 1, created=1500, metadata={"n": "other"})
    stub.insert("cus_1", 1, created=1500, metadata={"n": "legacy"}, api="charges")
    new, old = [f"new{n}" for n in range(150)][::-1], [f"old{n}" for n in range(100)][::-1]
    client = official_client(stub)

    def listed(service, **params):
        return [p.metadata["n"] for p in service.list(params | {"limit": 100}).auto_paging_iter()]

    assert listed(client.payment_intents, customer="cus_1") == new + old
    assert stub.summary()["lists"] == 3
    assert listed(client.payment_intents, created={"gte": 1500}) == [*new, "other"]
    assert listed(client.charges, created={"gt": 1000, "lt": 2000}) == ["legacy", "other"]
    assert listed(client.charges, customer="cus_1", created={"lte": 1500}) == ["legacy", *old]
    assert listed(client.charges, customer="cus_3") == []
    assert (len(stub.payments()), stub.summary()["charges"]) == (252, 0)


def test_official_client_over_tls(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=stub"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    with Stub(tls=(cert, key), latency_ms=5) as stub, pytest.MonkeyPatch.context() as patch:
        patch.setattr(stripe, "ca_bundle_path", str(cert))
        charge = official_client(stub).charges.create(
            {"amount": 700, "currency": "EUR", "customer": "cus_1"}
        )
        assert stub.url.startswith("https://")
        assert (charge.paid, charge.payment_intent) == (True, None)
        assert stub.summary()["amounts"] == {"eur": 700}


@pytest.mark.parametrize(
    ("step", "first", "charges", "replayed"),
    [
        ("ok", 200, 1, 200),
        ("decline", 402, 0, 402),
        ("processing", 200, 0, 200),
        ("reject", 400, 0, None),
        ("reject_stored", 400, 0, 400),
        *[(str(status), status, 0, None) for status in (401, 403, 409, 429, 502, 503, 504)],
        ("lock_timeout", 429, 0, None),
        ("500", 500, 0, 500),
        ({"do": "500_late", "ms": 0}, 500, 1, 500),
        ("cut", "cut", 0, None),
        ("charge_cut", "cut", 1, 200),
        ("charge_cut_body", "cut", 1, 200),
        ("charge_garbage", 200, 1, 200),
        ({"do": "charge_hang", "ms": 5}, 200, 1, 200),
        ({"do": "hang", "ms": 5, "then": "decline"}, 402, 0, 402),
        ({"do": "hang", "ms": 5, "then": "cut"}, "cut", 0, None),
    ],
    ids=str,
)
def test_what_each_step_answers_charges_and_stores(stub, step, first, charges, replayed):
    stub.script("order_1", step)
    assert status_of(begin(stub)) == first
    assert len(stub.charges()) == charges

    retry = create(stub)
    assert retry.status == (replayed or 200)
    assert ("Idempotent-Replayed" in retry.headers) == bool(replayed)
    assert len(stub.charges()) == (charges if replayed else 1)


def test_refusals_hide_a_stored_charge(stub):
    stub.script("order_1", "charge_cut", "429", "401")
    assert [status_of(begin(stub)) for _ in range(4)] == ["cut", 429, 401, 200]
    summary = stub.summary()
    assert [summary[name] for name in ("creates", "charges", "replays")] == [4, 1, 1]


def test_scripts_match_customers_and_methods(stub):
    stub.script(None, {"do": "decline", "code": "expired_card"}, customer="cus_2", repeat=True)
    stub.script(None, "503", payment_method="pm_2")
    for order in "ab":
        assert create(stub, order, customer="cus_2").body["error"]["code"] == "expired_card"
    assert [create(stub, order, payment_method="pm_2").status for order in "cd"] == [503, 200]


def test_an_expired_key_charges_again_and_the_record_says_so(stub):
    create(stub)
    stub.expire_keys()
    create(stub)
    stub.configure(key_lifetime_ms=0)
    create(stub)
    summary = stub.summary()
    assert (summary["amounts"], summary["distinct_ids"]) == ({"usd": 1500}, 1)
    assert summary["charged_twice"] == ["order_1"]

    stub.reset()
    assert (stub.summary()["amounts"], stub.charges(), stub.requests()) == ({}, [], {})


def test_a_hanging_request_holds_its_key_and_outlives_its_client(stub):
    stub.script("order_1", "hang")
    with closing(begin(stub)):
        wait_until(lambda: stub.summary()["held"] == 1)
    stub.expire_keys()
    overtaking = create(stub)
    assert (overtaking.status, overtaking.body["error"]["code"]) == (409, "idempotency_key_in_use")
    assert (stub.release("order_2"), stub.charges()) == (0, [])

    assert stub.release("order_1") == 1
    assert create(stub).body["id"] == stub.charges()[0]["stripe_id"]
    assert stub.summary()["in_flight"] == 0


def test_a_late_charge_shows_in_lists_while_the_500_stays(stub):
    stub.script("order_1", "500_late")
    assert create(stub).status == 500
    assert get(stub, "/v1/payment_intents").body["data"] == []
    stub.release()
    assert [p["status"] for p in get(stub, "/v1/payment_intents").body["data"]] == ["succeeded"]
    assert (create(stub).status, len(stub.charges())) == (500, 1)


@pytest.mark.parametrize(
    ("succeed", "status"), [(True, "succeeded"), (False, "requires_payment_method")]
)
def test_settling_changes_the_payment_but_not_its_replay(stub, succeed, status):
    stub.script("order_1", "processing")
    first = create(stub).body
    assert (first["status"], stub.summary()["processing"]) == ("processing", 1)
    stub.settle("order_1", succeed)
    assert get(stub, f"/v1/payment_intents/{first['id']}").body["status"] == status
    assert create(stub).body == first
    assert (len(stub.charges()), stub.summary()["processing"]) == (int(succeed), 0)


def test_an_outage_keeps_to_its_scope(stub):
    stub.outage(500, scope="lists", after=2)
    assert [get(stub, "/v1/charges").status for _ in range(4)] == [200, 200, 500, 500]
    assert create(stub).status == 200

    stub.outage("hang", scope="creates")
    hanging = begin(stub, "order_2")
    wait_until(lambda: stub.summary()["held"] == 1)
    assert get(stub, "/v1/charges").status == 200
    stub.recover()
    assert status_of(hanging) == "cut"
    assert (stub.charges("order_2"), stub.requests("order_2")["count"]) == ([], 1)


def test_api_keys(stub):
    stub.configure(account_id="acct_2")
    for access in ("invalid", "read_only", "no_account"):
        stub.api_key(f"rk_test_{access}", access)
    expected = {
        "pk_test_1": (401, 401),
        "rk_test_invalid": (401, 401),
        "rk_test_read_only": (403, 200),
        "rk_test_no_account": (200, 403),
    }
    for key, statuses in expected.items():
        assert (create(stub, api_key=key).status, get(stub, "/v1/account", key).status) == statuses
    assert get(stub, "/v1/account").body["id"] == "acct_2"
    assert create(stub, "order_2", api_key="sk_live_1").body["livemode"] is True


def test_customers(stub):
    for state in ("no_method", "source_only", "deleted", "missing"):
        stub.customer(state, state)
    read = {name: get(stub, f"/v1/customers/{name}").body for name in ("any", "source_only")}
    assert read["any"]["invoice_settings"]["default_payment_method"] == "pm_card_visa"
    assert read["source_only"]["invoice_settings"]["default_payment_method"] is None
    assert read["source_only"]["default_source"] == "card_visa"
    assert get(stub, "/v1/customers/deleted").body["deleted"] is True
    assert get(stub, "/v1/customers/missing").status == 404

    for name in ("any", "no_method", "source_only", "deleted", "missing"):
        create(stub, name, customer=name, payment_method="")
    assert [charge["id"] for charge in stub.charges()] == ["source_only"]


@pytest.mark.parametrize(
    "changes",
    [
        {"amount": "0"},
        {"amount": "1.5"},
        {"amount": 10**12},
        {"currency": "us"},
        {"confirm": "false"},
        {"payment_method_types[]": "card"},
        {"description": b"\xff"},
        {"description": "a\0b"},
        {"metadata[note]": "x" * 501},
        {f"metadata[{n}]": "x" for n in range(50)},
        {"key": "k" * 256},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_an_invalid_request_charges_and_stores_nothing(stub, changes):
    assert (create(stub, **changes).status, stub.charges()) == (400, [])
    assert create(stub).status == 200


def test_text_comes_back_as_it_was_sent_and_a_broken_form_is_refused(stub):
    text = 'a "b" \\ & c=d + 100% \N{EURO SIGN}\n'
    body = create(stub, description=text, **{f"metadata[{text}]": text}).body
    assert (body["description"], body["metadata"][text]) == (text, text)
    for tail in ("description=%", "description=%4g", "description=%00", "description=%FF", "x"):
        reply = receive(send(stub, "/v1/payment_intents", f"{urlencode(INTENT)}&{tail}"))
        assert "not form-encoded" in reply.body["error"]["message"], tail


def test_the_rate_limit_admits_a_burst_and_then_its_rate(stub):
    stub.configure(rate_limit=5)
    started = time.monotonic()
    replies = [create(stub, f"order_{n}") for n in range(100)]
    refused = [reply for reply in replies if reply.status == 429]
    assert 5 <= len(stub.charges()) <= 5 + 5 * (time.monotonic() - started)
    assert stub.summary()["rate_limited"] == len(refused) == 100 - len(stub.charges())
    assert refused[0].headers["Stripe-Rate-Limited-Reason"] == "global-rate"


def test_each_endpoint_has_its_own_rate(stub):
    stub.configure(rate_limit=1000, endpoint_rate_limit=2)
    replies = [create(stub, f"order_{n}") for n in range(30)]
    refused = [reply for reply in replies if reply.status == 429]
    assert {reply.headers["Stripe-Rate-Limited-Reason"] for reply in refused} == {"endpoint-rate"}
    assert [get(stub, f"/v1/customers/cus_{n}").status for n in range(2)] == [200, 200]
    assert stub.summary()["endpoints"] == {
        "POST /v1/payment_intents": {"requests": 30, "rate_limited": 30 - len(stub.charges())},
        "GET /v1/customers/ID": {"requests": 2, "rate_limited": 0},
    }


@pytest.mark.parametrize(
    ("setting", "reason", "read"),
    [
        ("concurrency_limit", "global-concurrency", 429),
        ("endpoint_concurrency_limit", "endpoint-concurrency", 200),
    ],
)
def test_a_limit_on_concurrency_counts_running_requests(stub, setting, reason, read):
    stub.configure(**{setting: 2})
    stub.script(None, "hang", "hang", customer="cus_1")
    hanging = [begin(stub, order) for order in "ab"]
    wait_until(lambda: stub.summary()["held"] == 2)
    assert create(stub, "c", customer="cus_2").headers["Stripe-Rate-Limited-Reason"] == reason
    assert get(stub, "/v1/account").status == read
    stub.release()
    assert [*map(status_of, hanging), create(stub, "c").status] == [200] * 3
    assert stub.summary()["peak_customer_creates"] == 2


def test_official_client_sees_an_account_that_may_not_charge(stub):
    client = official_client(stub)
    earlier = client.payment_intents.create(INTENT, {"idempotency_key": "earlier"})
    stub.configure(charges_enabled=False)
    with pytest.raises(stripe.InvalidRequestError, match="cannot currently make live") as refused:
        client.payment_intents.create(INTENT, {"idempotency_key": "k"})
    assert (refused.value.http_status, refused.value.code) == (400, None)
    assert client.accounts.retrieve_current().charges_enabled is False
    assert client.payment_intents.create(INTENT, {"idempotency_key": "earlier"}).id == earlier.id

    stub.configure(charges_enabled=True)
    assert client.payment_intents.create(INTENT, {"idempotency_key": "k"}).status == "succeeded"
    assert stub.summary()["amounts"] == {"usd": 1000}


def test_a_seed_repeats_its_faults():
    def statuses(seed):
        with Stub(seed=seed, faults={"decline": 0.3, "503": 0.3}) as stub:
            return [create(stub, f"order_{n}").status for n in range(40)]

    assert statuses(7) == statuses(7) != statuses(8)
    assert set(statuses(7)) == {200, 402, 503}


def test_latency_delays_an_answer(stub):
    stub.configure(latency_ms=60, spread_ms=10)
    started = time.monotonic()
    assert create(stub).status == 200
    assert time.monotonic() - started >= 0.05


def test_thousands_of_requests_wait_at_once(stub):
    count = 2000
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    stub.script(None, "hang", customer="cus_1", repeat=True)
    with ExitStack() as stack:
        calls = [stack.enter_context(closing(begin(stub, f"order_{n}"))) for n in range(count)]
        wait_until(lambda: stub.summary()["held"] == count)
        stub.release()
        assert {receive(call).status for call in calls} == {200}
    summary = stub.summary()
    assert (summary["peak_in_flight"], summary["amounts"]) == (count, {"usd": 500 * count})


def test_a_wrong_control_call_is_named_and_changes_nothing(stub):
    with pytest.raises(ValueError, match="no step is named declin"):
        stub.script("order_1", "decline", "declin")
    with pytest.raises(ValueError, match="more than 1"):
        stub.configure(latency_ms=60000, faults={"decline": 0.6, "429": 0.6})
    with pytest.raises(ValueError, match="not one of"):
        stub.outage("503", scope="everything")
    with pytest.raises(ValueError, match="no payment order_1 is processing"):
        stub.settle("order_1")
    assert create(stub).status == 200


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--latency-ms", "soon"], "latency_ms must be a whole number"),
        (["--faults", "declin=0.1"], "no step is named declin"),
        (["--tls-cert", "cert.pem"], "go together"),
        (["--tls-cert", __file__, "--tls-key", __file__], "must be a PEM certificate"),
        (["--listen", "127.0.0.1"], "HOST:PORT"),
    ],
)
def test_a_wrong_flag_gets_one_line(flags, message):
    command = [STUB, "--listen", "127.0.0.1:0", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    assert result.returncode != 0
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
