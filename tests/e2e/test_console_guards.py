"""Who gets into the console, what they may do there, and what it refuses."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import psycopg
import pytest

from harness import command, commands, wait_until
from harness.console import Visitor, send, start_console
from harness.faults import refused_writes
from harness.roles import PASSWORD, grant
from harness.tls import Certificate

PAGES = (
    *("/", "/search?q=order_0", "/runs/dec", "/payments/order_0", "/customers/cus_order_0"),
    *("/approvals", "/books", "/books.xlsx", "/workbooks/dec"),
)


def decisions(world):
    return world.sql("SELECT action FROM chargeonce.decisions WHERE actor LIKE '%%@console'")


def test_nothing_is_shown_without_a_checked_password(roles, world):
    grant(world, roles)
    stranger = Visitor(start_console(world))
    for cookie in ("", "chargeonce=", "chargeonce=" + "0" * 64):
        stranger.cookie = cookie
        assert {stranger.ask(path).location for path in PAGES} == {"/login"}
        assert stranger.ask("/pause", {"reason": "x"}).location == "/login"
    # The console's own environment has the sender's password.
    for user, password in (
        (roles.sender, ""),
        (roles.sender, "wrong"),
        ("", PASSWORD),
        (f"x' user='{roles.sender}", PASSWORD),
    ):
        assert stranger.try_login(user, password).status == 401
    assert not decisions(world)


def test_a_server_that_trusts_everybody_lets_nobody_in(make_world, private_postgres):
    world = make_world(postgres=private_postgres)
    world.run("migrate")
    (private_postgres.directory / "pg_hba.conf").write_text("host all all 127.0.0.1/32 trust\n")
    private_postgres.restart()
    reply = Visitor(start_console(world)).try_login("postgres", "anything")
    assert reply.status == 401
    assert "did not check the password" in reply.text


def test_failed_logins_are_slowed(roles, world):
    grant(world, roles)
    visitor = Visitor(start_console(world))
    assert [visitor.try_login(roles.reader, "wrong").status for _ in range(3)] == [401] * 3
    slowed = wait_until(lambda: visitor.try_login(roles.reader, "wrong").headers["Retry-After"])
    assert int(slowed) >= 1
    visitor.log_in(roles.approver)
    wait_until(lambda: visitor.try_login(roles.reader).location == "/")


def test_sessions_end(roles, world):
    grant(world, roles)
    visitor = Visitor(start_console(world)).log_in(roles.reader)
    cookie = visitor.cookie
    visitor.ask("/logout", visitor.ask("/").hidden)
    visitor.cookie = cookie
    assert visitor.ask("/").location == "/login"

    visitor.log_in(roles.reader)
    world.sql(f"ALTER ROLE {roles.reader} PASSWORD 'another'")
    assert visitor.ask("/").location == "/login"

    idle = Visitor(start_console(world, "--log-out-after=1s")).log_in(roles.approver)
    wait_until(lambda: idle.ask("/", X_Live="1").location == "/login")


def test_an_action_needs_the_right_role_a_reason_and_the_consoles_own_form(roles, world):
    grant(world, roles)
    address = start_console(world)
    sender, reader = (Visitor(address).log_in(role) for role in (roles.sender, roles.reader))
    form = sender.ask("/").hidden | {"reason": "why"}
    others = reader.ask("/").hidden | {"reason": "why"}
    assert reader.ask("/pause", others).status == 403
    assert sender.ask("/approve", form).status == 403
    assert sender.ask("/pause", others).status == 403
    assert sender.ask("/pause", {"reason": "why"}).status == 403
    assert sender.ask("/pause", form | {"reason": " "}).status == 400
    assert sender.ask("/pause", form, Origin="https://other.example").status == 403
    assert sender.ask("/pause", form, Sec_Fetch_Site="same-site").status == 403
    assert sender.ask("/pause", form, Host="other.example").status == 421
    assert sender.ask(f"/pause?token={form['token']}&reason=why").status == 405
    assert not decisions(world)
    assert sender.ask("/pause", form).location == "/"
    assert decisions(world) == [("pause",)]
    with (
        world.connect(user=roles.reader, password=PASSWORD) as connection,
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        connection.execute("DELETE FROM chargeonce.pauses")


def test_an_approval_covers_no_cap_that_was_not_shown_and_nothing_of_ones_own(roles, world):
    grant(world, roles)
    world.publish([command("paid", 3000)])
    world.drain()
    world.run("policy", "set", "approval=on", "cap-charge=usd=50.00", "--yes")
    send(world, "dec", commands(1))
    world.run("refund", "paid", "--amount=10.00", "--refund-id=r1", "--yes")
    world.drain(expect=3)
    address = start_console(world)
    approver, both = (Visitor(address).log_in(role) for role in (roles.approver, roles.both))

    form = approver.ask("/approvals").hidden | {"reason": "fine"}
    approver.ask("/approve", form)
    assert "Approved 1 refund" in approver.ask("/approvals").text
    assert approver.ask("/approve", form).status == 409
    world.drain(expect=3)
    assert [refund["amount"] for refund in world.stub.refunds()] == [1000]
    world.assert_charged([command("paid", 3000)])

    form = approver.ask("/approvals").hidden | {"reason": "fine"}
    world.sql(
        "UPDATE chargeonce.payments SET version = version + 1, waived = '{cap_charge}'"
        " WHERE id = 'order_0'"
    )
    approver.ask("/approve/dec", form)
    page = approver.ask("/approvals")
    assert page.hidden["digest"] == form["digest"]
    assert "this approves nothing" in page.text
    assert "beyond the limit for one payment" in page.text

    world.env |= {"PGUSER": roles.both}
    send(world, "dec", commands(1, "own"))
    assert "so another must approve it" in both.ask("/approvals").text
    form = approver.ask("/approvals").hidden | both.ask("/").hidden | {"reason": "mine"}
    both.ask("/approve/dec", form)
    assert f"{roles.both} sent run dec" in both.ask("/").text
    world.drain(expect=3)
    world.assert_charged([command("paid", 3000)])


def press(visitor, path):
    page = visitor.ask(path)
    return visitor.ask(page.actions[0], page.hidden | {"reason": "why"})


def test_a_button_acts_on_the_run_and_the_pause_that_were_shown(roles, world):
    grant(world, roles)
    send(world, "dec\u202a/1", commands(2))
    visitor = Visitor(start_console(world)).log_in(roles.sender)
    press(visitor, "/runs/dec%E2%80%AA%2F1")
    world.drain(expect=3)
    world.assert_nothing_charged()

    world.run("pause", "--reason=first")
    stale = visitor.ask("/").hidden | {"reason": "the first is over"}
    world.run("pause", "--reason=second")
    assert visitor.ask("/resume", stale).status == 409
    assert decisions(world) == [("pause",)]
    for path in ("/", "/runs/dec%E2%80%AA%2F1"):
        press(visitor, path)
    world.drain()
    world.assert_charged(commands(2))


def test_an_approval_that_was_interrupted_can_be_finished(roles, world):
    grant(world, roles)
    world.run("policy", "set", "approval=on", "--yes")
    send(world, "dec", commands(3))
    world.drain(expect=3)
    visitor = Visitor(start_console(world)).log_in(roles.approver)
    with refused_writes(world, "payments", "UPDATE", "true"):
        press(visitor, "/approvals")
    assert "This is approved, but" in visitor.ask("/approvals").text
    press(visitor, "/approvals")
    world.drain()
    world.assert_charged(commands(3))


def test_requests_past_the_limits_are_refused_and_slow_ones_hold_up_nobody(roles, world):
    grant(world, roles)
    visitor = Visitor(start_console(world)).log_in(roles.reader)
    assert visitor.ask("/login", {"user": "x" * 17000}).status == 413
    assert visitor.ask("/", X_Padding="x" * 17000).status in (400, 413)
    for query in ("%ff", "%00", "x" * 513):
        assert visitor.ask(f"/search?q={query}").status == 400
    assert "default-src 'none'" in visitor.ask("/").headers["Content-Security-Policy"]

    def count_waiting():
        locks = "SELECT 1 FROM pg_stat_activity WHERE usename = %s AND wait_event_type = 'Lock'"
        return len(world.sql(locks, roles.reader))

    other = Visitor(f"http://{visitor.host}").log_in(roles.approver)
    with (
        socket.create_connection(visitor.host.split(":")) as stalled,
        ThreadPoolExecutor(6) as pool,
        world.connect(autocommit=False) as locker,
    ):
        stalled.sendall(b"GET / HT")
        locker.execute("LOCK chargeonce.payouts")
        slow = [pool.submit(visitor.ask, "/books") for _ in range(6)]
        wait_until(lambda: count_waiting() == 6)
        assert visitor.ask("/approvals").status == 429
        assert other.ask("/approvals").status == 200
        locker.rollback()
        assert {each.result().status for each in slow} == {200}


def test_beyond_loopback_it_needs_tls(roles, world):
    grant(world, roles)
    assert "in the clear" in world.run("console", "--listen=0.0.0.0:0", expect=2).stderr
    certificate = Certificate(world.directory, "console")
    address = start_console(world, "--tls-cert", certificate.file, "--tls-key", certificate.key)
    visitor = Visitor(address, ssl.create_default_context(cafile=certificate.file))
    cookie = visitor.try_login(roles.reader).headers["Set-Cookie"]
    assert cookie.startswith("__Host-")
    assert {"Secure", "HttpOnly"} <= set(cookie.split("; "))
    assert visitor.ask("/").status == 200


def test_behind_a_proxy_the_cookie_is_secure_and_only_its_name_is_answered(roles, world):
    grant(world, roles)
    visitor = Visitor(start_console(world, "--behind-tls-proxy", "--host=pay.example"))
    form = {"user": roles.reader, "password": PASSWORD}
    proxied = {"Host": "pay.example", "Origin": "https://pay.example"}
    assert visitor.ask("/login", form, Host="other.example").status == 421
    cookie = visitor.ask("/login", form, **proxied).headers["Set-Cookie"]
    assert cookie.startswith("__Host-")
    assert "Secure" in cookie.split("; ")
    assert visitor.ask("/", Host="pay.example").status == 200


def test_ids_that_are_dots_have_pages(roles, world):
    grant(world, roles)
    world.publish([command(".", customer="cus_dot", runId="..")])
    world.drain()
    visitor = Visitor(start_console(world)).log_in(roles.reader)
    for text, title in ((".", "Payment ."), ("..", "Run ..")):
        location = visitor.ask(f"/search?q={text}").location
        assert urljoin("/", location) == location
        assert title in visitor.ask(location).text


def test_a_refund_that_waits_for_its_payment_is_found(roles, world):
    grant(world, roles)
    world.publish([{"refundId": "early", "refundOf": "unread", "refundCents": 5}])
    world.drain("--refunds")
    shown = world.run("show", "early", "--json").json()
    assert (shown["id"], shown["reason"]) == ("refund:early", "awaits_payment")
    visitor = Visitor(start_console(world)).log_in(roles.reader)
    page = visitor.ask(visitor.ask("/search?q=early").location).text
    assert "Refund refund:early" in page
    assert "It was held: awaits payment" in page


def test_a_customers_page_has_ids_that_look_like_parts_of_an_array(roles, world):
    grant(world, roles)
    for name in ("NULL", "a,b", '{"c"}', "d\\", "a"):
        world.sql(
            """INSERT INTO chargeonce.payments (id, state, customer_id, currency, amount)
               VALUES (%s, 'declined', %s, 'usd', 100)""",
            name,
            "cus_other" if name == "a" else "cus_odd",
        )
    page = Visitor(start_console(world)).log_in(roles.reader).ask("/customers/cus_odd").text
    assert "Owes 4.00 USD, for 4 payments" in page
    assert page.count("Ask the customer for another card") == 4


def test_a_customers_payments_are_found_before_and_after_they_are_indexed(roles, world):
    grant(world, roles)
    fill = """INSERT INTO chargeonce.payments (id, state, customer_id, currency, amount)
              SELECT %s::text || n, 'declined', 'cus_' || mod(n, 1500), 'usd', 100
              FROM generate_series(1, 3000) n"""
    world.sql(fill, "old_")
    world.sql("CREATE EXTENSION pageinspect")
    may_index = "SELECT has_function_privilege(%s, 'chargeonce.index_customers()', 'EXECUTE')"
    assert world.sql(may_index, roles.reader) == [(False,)]
    world.start_worker()
    ranges = """SELECT count(*)
                FROM brin_revmap_data(get_raw_page('chargeonce.payments_customer', 1))
                WHERE pages <> '(0,0)'"""
    wait_until(lambda: world.sql(ranges)[0][0] > 2)
    world.sql(fill, "new_")
    visitor = Visitor(start_console(world)).log_in(roles.reader)
    assert visitor.ask("/search?q=cus_7").location == "/customers/cus_7"
    assert "Owes 4.00 USD, for 4 payments" in visitor.ask("/customers/cus_7").text
