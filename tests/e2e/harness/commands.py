"""Payment commands as a producer writes them."""


def command(order_id, amount=1000, customer=None, **fields):
    """One valid command. `fields` adds or replaces JSON fields, and None leaves one out."""
    value = {
        "orderId": order_id,
        "customerId": customer or f"cus_{order_id}",
        "amountCents": amount,
        "currency": "usd",
        "paymentMethodId": "pm_card_visa",
    } | fields
    return {name: field for name, field in value.items() if field is not None}


def commands(count, prefix="order", start=0, **fields):
    """order_0, order_1, ..., each with its own customer and amount, so that totals tell."""
    return [
        command(f"{prefix}_{n}", **({"amount": 1000 + n} | fields))
        for n in range(start, start + count)
    ]


def payment_id(value):
    return str(value["orderId"] if value.get("orderId") is not None else value["eventId"])
