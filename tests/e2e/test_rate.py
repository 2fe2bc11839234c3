"""The rate limit that all workers share. perf/month.py measures how well they use it."""

from harness import commands, wait_until


def test_three_workers_finish_when_stripe_allows_half_of_the_setting(make_world):
    world = make_world(partitions=3)
    world.configure(stripe_rate=200)
    for _ in range(3):
        world.start_worker()
    wait_until(lambda: [len(own) for own in world.topic.members(world.group)] == [1, 1, 1])
    world.stub.configure(rate_limit=100)
    sent = commands(600)
    for partition, share in enumerate([sent[:420], sent[420:540], sent[540:]]):
        world.publish(share, partition=partition)
    wait_until(lambda: world.states() == {"succeeded": len(sent)})
    world.assert_charged(sent)
    assert world.stub.summary()["rate_limited"] > 0, "the stub's limit was never reached"
