"""Connections to Stripe that die in silence, and replies that are too large."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from harness import command, commands, wait_until
from harness.faults import wait_for_states
from harness.stalling import forgetful_proxy
from harness.tls import Certificate, nginx


@pytest.fixture
def behind_nginx(world, tmp_path):
    """Call it with more locations to reach the stub over HTTP/2. Returns what silences the open
    connections."""
    with ExitStack() as servers:

        def start(locations=""):
            certificate = Certificate(tmp_path, "stripe")
            passing = f"location / {{ proxy_pass {world.stub.url}; }}"
            server = servers.enter_context(nginx(certificate, passing + locations))
            port, forget = servers.enter_context(forgetful_proxy(urlsplit(server.url).port))
            world.configure(stripe_url=f"https://127.0.0.1:{port}", stripe_ca_file=certificate.file)
            return forget

        yield start


def test_charges_leave_an_http2_connection_that_has_died(world, behind_nginx):
    forget = behind_nginx()
    sent = commands(7)
    world.publish(sent[:1])
    worker = world.start_worker("--stripe-timeout=2s")
    wait_for_states(world, succeeded=1)
    forget()
    world.publish(sent[1:])
    wait_for_states(world, succeeded=7)
    worker.stop()
    world.assert_charged(sent)


def test_charges_go_on_while_the_server_keeps_closing_connections(world, behind_nginx):
    behind_nginx("keepalive_requests 20; keepalive_timeout 50ms;")
    sent = commands(90)
    world.start_worker()
    for end in (30, 60, 90):
        world.publish(sent[end - 30 : end])
        wait_for_states(world, succeeded=end)
    world.assert_charged(sent)


def test_the_checks_leave_an_http2_connection_that_has_died(world, behind_nginx):
    forget = behind_nginx()
    worker = world.start_worker("--stripe-timeout=2s")
    worker.wait_for_log("assigned")
    forget()
    world.run("pause")
    worker.wait_for_log("paused")
    world.run("resume")
    worker.wait_for_log("assigned", count=2)


def test_a_timeout_does_not_cut_the_other_calls_of_its_connection(world, behind_nginx):
    behind_nginx()
    sent = [command("first"), command("hung"), command("slow")]
    world.stub.script("hung", "charge_hang")
    world.stub.script("slow", "hang")
    world.publish(sent[:1])
    world.start_worker("--stripe-timeout=4s")
    wait_for_states(world, succeeded=1)
    world.publish(sent[1:2])
    wait_until(
        lambda: world.sql(
            "SELECT 1 FROM chargeonce.payments"
            " WHERE id = 'hung' AND first_sent_at < now() - interval '3 seconds'"
        )
    )
    world.publish(sent[2:])
    wait_for_states(world, succeeded=2, sending=1)
    world.stub.release()
    wait_for_states(world, succeeded=3)
    assert world.stub.requests("slow")["count"] == 1
    world.assert_charged(sent)


def test_an_oversized_reply_to_a_charge_is_a_doubt(world, behind_nginx):
    decline = '{"error": {"type": "card_error", "code": "card_declined"}}'
    behind_nginx(f"""
        set $blanks "{" " * 2000}";
        set $more "{"$blanks" * 32}";
        if ($request_method = POST) {{ return 402 '{"$more" * 32}{decline}'; }}""")
    world.publish(commands(1))
    worker = world.start_worker()
    wait_until(lambda: world.states().keys() - {"sending"})
    worker.stop()
    assert world.states() == {"unknown": 1}


def test_a_look_up_reads_a_page_of_payments_with_full_metadata(world):
    sent = [command("doubted")]
    world.stub.script("doubted", "500_late")
    world.publish(sent)
    world.drain(expect=3)
    world.stub.release()
    metadata = {f"{n:040}": "é" * 500 for n in range(50)}
    world.stub.insert("cus_doubted", 1, count=100, metadata=metadata)

    world.start_worker()

    wait_for_states(world, succeeded=1)
    world.assert_charged(sent)
