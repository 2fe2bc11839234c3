"""No accepted --key-window lets a request outlive its idempotency key."""

from harness import command


def test_a_window_too_close_to_the_keys_lifetime_is_shortened(world):
    world.stub.script("late", "500_late")
    world.publish([command("late")])
    assert "key_window_shortened" not in world.drain(expect=3).stderr
    world.sql(
        "UPDATE chargeonce.payments SET version = version + 1, due_at = now(),"
        " key_sent_at = now() - interval '23 hours 40 minutes'"
    )
    # As a request finds it that is half an hour on its way.
    world.stub.expire_keys()

    worker = world.drain("--key-window", "23h59m", "--stripe-timeout", "30m", expect=(0, 3))

    assert world.stub.release() == 1
    world.assert_charged([command("late")])
    assert "--key-window is shortened to 23h25m" in worker.stderr
