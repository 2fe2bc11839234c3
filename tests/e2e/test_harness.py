"""The harness itself: its measurements are right and its money check can fail."""

import json

import pytest
import stripe

from harness import commands
from harness.world import API_KEY


def charge(world, command):
    client = stripe.StripeClient(API_KEY, base_addresses={"api": world.stub.url})
    client.v1.payment_intents.create(
        {
            "amount": command["amountCents"],
            "currency": command["currency"],
            "customer": command["customerId"],
            "payment_method": command["paymentMethodId"],
            "confirm": True,
            "metadata": {"chargeonce_id": command["orderId"]},
        }
    )


def test_the_money_check_fails_on_a_lost_wrong_or_repeated_charge(world):
    first, second = commands(2)
    charge(world, first)
    world.assert_charged([first, first])

    with pytest.raises(AssertionError, match="1 of 2 not charged"):
        world.assert_charged([first, second])
    with pytest.raises(AssertionError, match="1 of 1 not charged"):
        world.assert_charged([first | {"amountCents": 1}])
    with pytest.raises(AssertionError, match="1 charged"):
        world.assert_nothing_charged()
    charge(world, first)
    with pytest.raises(AssertionError, match="1 charged twice"):
        world.assert_charged([first])


def test_lag_counts_what_the_group_has_not_committed(make_world):
    world = make_world(partitions=1)
    sent = commands(6)
    world.publish(sent[:2])
    world.topic.kcat(sent[2:4])
    world.topic.publish_transaction(commands(3, "aborted"), abort=True)
    world.topic.publish_transaction(sent[4:])

    assert [json.loads(message.value()) for message in world.topic.read()] == sent
    assert (world.committed(), world.topic.members(world.group)) == ({}, [])
    assert world.lag() == 6 + 3 + 2, "each transaction ends with a marker"
    world.topic.delete_before({0: 1})
    assert world.lag() == 10
    world.topic.commit(world.group, {0: 4})
    assert (world.committed(), world.lag()) == ({0: 4}, 7)
