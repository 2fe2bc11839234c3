"""Rows written straight into a ledger, for reports on states that are slow to reach."""


def insert(world, table, **columns):
    names = ", ".join(f'"{name}"' for name in columns)
    places = ", ".join(["%s"] * len(columns))
    world.sql(f"INSERT INTO chargeonce.{table} ({names}) VALUES ({places})", *columns.values())


def insert_payment(world, payment_id, state="succeeded", amount=1000, **columns):
    terms = {"customer_id": "cus_1", "currency": "usd"} if amount else {}
    insert(world, "payments", id=payment_id, state=state, amount=amount, **(terms | columns))


def insert_payments(world, count, run_id):
    """Payments with ids in no order, every 50th declined, spread over the past hour."""
    world.sql(
        """
        INSERT INTO chargeonce.payments (id, state, reason, amount, currency, customer_id, run_id,
                                         stripe_id, created_at, updated_at, last_sent_at)
        SELECT md5(%s || n),
               (CASE WHEN declined THEN 'declined' ELSE 'succeeded' END)::chargeonce.state,
               CASE WHEN declined THEN 'insufficient_funds' END, 1000 + mod(n, 100), 'usd',
               'cus_' || n, %s, 'pi_' || n, at, at, at
        FROM generate_series(1, %s::int) n,
             LATERAL (SELECT mod(n, 50) = 0, now() - interval '1 hour' * (1 - n / %s::float8))
                 t (declined, at)
        """,
        run_id,
        run_id,
        count,
        count,
    )
