"""Our requests and our reading of replies, judged by what others wrote about Stripe's API.

The slow tests install their mock with Go or npm on first use.
"""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import stripe
from stripe import params

from harness import command, commands, wait_until
from harness.proxy import Request, proxy
from harness.tls import free_port

STRIPE_MOCK = "github.com/stripe/stripe-mock@v0.203.0"
STATEFUL_MOCK = "stripe-stateful-mock@0.0.16"
MOCKS = Path.home() / ".cache/chargeonce/mocks"
OPTIONS = {
    "statement_descriptor": "NORTH SHOP",
    "statement_descriptor_suffix": "INV 7",
    "receipt_email": "payer@example.org",
    "transfer_group": "december",
}
INTENT_OPTIONS = {"mandate": "mandate_7", "allowed_payment_method_types": ["sepa_debit"]}
APIS = ["payment-intents", "charges"]


def every_kind_of_request(world, api):
    """Charges, reads a customer, looks up over two pages, polls, reconciles, and reads fees."""
    world.configure(stripe_api=api)
    world.stub.customer("cus_full", "source_only")
    world.stub.script("doubtful", {"do": "500_late", "ms": 1})
    world.stub.script("debit", "processing")
    world.stub.insert("cus_doubtful", 100, count=120, api=api.replace("-", "_"))
    full = command("full", paymentMethodId=None, description="Café & co", metadata={"plan": "a"})
    options = OPTIONS | (INTENT_OPTIONS if api == "payment-intents" else {})
    debit = command("debit", paymentMethodId="pm_bank", stripeOptions=options)
    sent = [full, command("doubtful"), debit]
    world.publish(sent)
    with proxy(world, lambda request: request.send(world.stub.url)) as exchanges:
        world.drain(expect=(0, 3))
        world.stub.settle("debit")
        world.sql(
            "UPDATE chargeonce.payments SET due_at = now(), version = version + 1"
            " WHERE due_at IS NOT NULL"
        )
        worker = world.start_worker()
        wait_until(lambda: world.states() == {"succeeded": 3})
        worker.stop()
        world.run("reconcile")
        world.stub.payout("paid")
        world.run("sync")
    world.assert_charged(sent)

    requests = [request for request, _ in exchanges]
    collection = api.replace("-", "_")
    routes = {f"POST {collection}", f"GET {collection}", f"GET {collection}/ID", "GET customers/ID"}
    assert routes <= {request.route for request in requests}
    names = set().union(*(request.names for request in requests))
    assert {"description", "metadata[plan]", "created[gte]", "starting_after", "payout"} <= names
    assert set(options) <= {name.split("[")[0] for name in names}
    return requests


SDK_TYPES = {
    "POST payment_intents": "PaymentIntentCreateParams",
    "POST charges": "ChargeCreateParams",
    "GET payment_intents": "PaymentIntentListParams",
    "GET charges": "ChargeListParams",
    "GET payment_intents/ID": "PaymentIntentRetrieveParams",
    "GET charges/ID": "ChargeRetrieveParams",
    "GET customers/ID": "CustomerRetrieveParams",
    "GET account": "AccountRetrieveCurrentParams",
    "GET refunds": "RefundListParams",
    "GET disputes": "DisputeListParams",
    "GET events": "EventListParams",
    "GET balance_transactions": "BalanceTransactionListParams",
    "GET payouts": "PayoutListParams",
}


def sdk_knows(route, name):
    """Whether the `stripe` package's types have a parameter such as "created[gte]"."""
    type_name = SDK_TYPES[route]
    for part in name.removesuffix("[]").replace("]", "").split("["):
        if part not in getattr(params, type_name).__annotations__:
            return False
        if part in ("metadata", "allowed_payment_method_types"):
            break
        type_name += part.title()
    return True


@pytest.mark.parametrize("api", APIS)
def test_the_official_package_knows_every_parameter_and_our_api_version(world, api):
    for request in every_kind_of_request(world, api):
        assert [name for name in request.names if not sdk_knows(request.route, name)] == []
        assert request.headers["Stripe-Version"] == stripe.api_version
    assert not sdk_knows("POST charges", "payment_method")
    assert not sdk_knows("GET charges", "created[since]")


def test_a_proxys_error_page_fails_no_payment(world):
    statuses = [400, 402, 403, 404]
    sent = commands(len(statuses))
    world.publish(sent)
    pages = {f"[chargeonce_id]=order_{n}&".encode(): status for n, status in enumerate(statuses)}

    def answer(request):
        for marker in list(pages):
            if marker in request.body:
                return pages.pop(marker), {}, b"<html><h1>The request was not routed</h1></html>"
        return request.send(world.stub.url)

    with proxy(world, answer):
        world.drain()

    assert not pages
    world.assert_charged(sent)


@contextmanager
def serving(argv, port, **options):
    url = f"http://127.0.0.1:{port}"

    def answers():
        try:
            return Request("GET", "/", b"", {}).send(url)
        except ConnectionError:
            return None

    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(answers, f"{argv[0]} to listen")
            yield url
        finally:
            process.kill()


@pytest.fixture(scope="module")
def stripe_mock():
    subprocess.run(["go", "install", STRIPE_MOCK], env=os.environ | {"GOBIN": MOCKS}, check=True)
    port = free_port()
    # Without an address for HTTPS too, it listens for that on every interface.
    addresses = [f"-http-addr=127.0.0.1:{port}", "-https-addr=127.0.0.1:0"]
    with serving([MOCKS / "stripe-mock", *addresses], port) as url:
        yield url


@pytest.fixture
def stateful_mock():
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", MOCKS]
    subprocess.run([*install, STATEFUL_MOCK], check=True)
    port = free_port()
    script = f"require('stripe-stateful-mock').createExpressApp().listen({port}, '127.0.0.1')"
    with serving(["node", "-e", script], port, cwd=MOCKS) as url:
        yield url


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_stripe_mock_accepts_every_request(world, stripe_mock, api):
    requests = every_kind_of_request(world, api)

    for request in requests:
        status, _, reply = request.send(stripe_mock)
        assert status == 200, (request.target, reply)

    create = next(request for request in requests if request.method == "POST")
    misspelled = create._replace(body=create.body.replace(b"customer=", b"costumer="))
    assert misspelled.send(stripe_mock)[0] == 400


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_stripe_mock_accepts_the_requests_of_the_sandbox_trials(world, stripe_mock, api):
    with proxy(world, lambda request: request.send(world.stub.url)) as exchanges:
        world.run("doctor", "--sandbox", "--stripe-api", api)
    assert {"POST customers", "POST refunds", "GET events"} <= {r.route for r, _ in exchanges}
    for request, _ in exchanges:
        status, _, reply = request.send(stripe_mock)
        assert status == 200, (request.target, reply)


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_stripe_mocks_replies_are_read_as_outcomes(world, stripe_mock, api):
    world.configure(stripe_api=api)
    world.publish([command("order_1")])

    # The mock's account may not charge.
    urls = {"GET account": world.stub.url}
    with proxy(world, lambda request: request.send(urls.get(request.route, stripe_mock))):
        world.drain()

    # Its status is a fixture's, so only the id means anything.
    ((stripe_id,),) = world.sql("SELECT stripe_id FROM chargeonce.payments")
    assert stripe_id.startswith("ch_" if api == "charges" else "pi_")


@pytest.mark.slow
def test_charges_against_a_stateful_mock_survive_a_lost_reply(world, stateful_mock):
    client = stripe.StripeClient("sk_test_1", base_addresses={"api": stateful_mock}).v1
    tokens = {"paid": "tok_visa", "lost": "tok_visa", "poor": "tok_chargeCustomerFail"}
    customers = {
        name: client.customers.create({"source": token}).id for name, token in tokens.items()
    }
    customers["gone"] = "cus_gone"
    sent = [
        command(name, 1000 + n, customer, paymentMethodId=None)
        for n, (name, customer) in enumerate(customers.items())
    ]
    world.publish(sent + sent)
    replays = []

    def answer(request):
        # A worker reads these as it starts, and the mock serves neither.
        if request.route in ("GET account", "GET payment_intents"):
            return request.send(world.stub.url)
        status, headers, body = request.send(stateful_mock)
        if b"[chargeonce_id]=lost" in request.body:
            replays.append("idempotent-replayed" in headers)
            if len(replays) == 1:
                return 504, {}, b""
        return status, headers, body

    with proxy(world, answer):
        world.drain("--stripe-api=charges")

    assert replays == [False, True]
    charges = client.charges.list({"limit": 100}).data
    assert sorted((c.metadata["chargeonce_id"], c.amount, c.status) for c in charges) == [
        ("lost", 1001, "succeeded"),
        ("paid", 1000, "succeeded"),
        ("poor", 1002, "failed"),
    ]
    ids = {charge.metadata["chargeonce_id"]: charge.id for charge in charges}
    assert world.sql("SELECT id, state::text, stripe_id FROM chargeonce.payments ORDER BY 1") == [
        ("gone", "rejected", None),
        ("lost", "succeeded", ids["lost"]),
        ("paid", "succeeded", ids["paid"]),
        ("poor", "declined", ids["poor"]),
    ]
