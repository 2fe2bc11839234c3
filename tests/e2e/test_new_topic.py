"""A topic that is deleted and made again reuses its offsets. None of its records may be skipped."""

import pytest

from harness import commands, wait_until
from harness.backup import dump, restore

OLD, NEW = commands(50, "old"), commands(80, "new")


@pytest.fixture
def world(make_world):
    return make_world(partitions=1)


def charge(world, sent, expect=0):
    world.publish(sent)
    return world.drain(expect=expect)


def duplicates(world):
    return dict(world.sql("SELECT name, count FROM chargeonce.tallies")).get("duplicates", 0)


def drop_marks(world):
    """Leaves the checkpoints as schema version 7 stored them."""
    world.sql("UPDATE chargeonce.checkpoints SET mark_kind = 0, mark_offset = 0, mark_hash = 0")


@pytest.mark.parametrize("backup_of", ["new topic", "old topic", "old topic without marks"])
def test_a_restore_rereads_the_new_topic(world, backup_of):
    charge(world, OLD)
    if "without marks" in backup_of:
        drop_marks(world)
    backup = dump(world)
    world.topic.recreate()
    charge(world, NEW[:10])
    if backup_of == "new topic":
        backup = dump(world)
    world.run("pause", "--run", "late")
    unpaid = commands(20 if backup_of == "new topic" else 60, "unpaid", runId="late")
    charge(world, unpaid, expect=3)
    restore(world, backup)

    world.run("reconcile", "--adopt")
    world.run("resume", "--reread")
    world.drain(expect=3)
    assert world.states() == {"succeeded": 60, "held": len(unpaid)}
    world.run("release", "--all", "--only", "reread", "--yes")
    world.drain()
    world.assert_charged(OLD + NEW[:10] + unpaid)


def test_retention_in_the_new_topic_is_noticed(world):
    charge(world, OLD)
    world.topic.recreate()
    world.publish(NEW)
    world.topic.delete_before({0: 30})

    assert "removed offsets 0 to 29 unread" in world.drain(expect=1).stderr
    world.run("resume", "--accept-offsets")
    world.drain()
    world.assert_charged(OLD + NEW[30:])


@pytest.mark.parametrize("old", ["commands", "the same commands", "a transaction", "expired"])
def test_a_late_commit_into_the_new_topic_skips_nothing(world, old):
    """The new topic has grown past the offset, and may have the same command just before it."""
    if old == "a transaction":
        world.topic.publish_transaction(OLD)
    else:
        world.publish(OLD)
    world.drain()
    if old == "expired":
        world.topic.delete_before({0: 50})
        world.drain()
    late = world.committed()
    world.topic.recreate()
    new = [NEW[0], *OLD[1:], *NEW[1:]] if old == "the same commands" else NEW
    world.publish(new)
    world.topic.commit(world.group, late)

    drain = world.drain()
    world.assert_charged(OLD + NEW)
    assert "topic_replaced" in drain.stderr
    assert world.lag() == 0


def test_a_busy_worker_loses_none_of_the_new_topics_records(world):
    """The new topic grows past the worker's offset before it fetches again."""
    old, new = commands(200, "old"), commands(300, "new")
    world.stub.configure(latency_ms=20)
    world.publish(old)
    worker = world.start_worker("--drain", "--concurrency", "2")
    world.wait_for_charges(1)
    worker.freeze()
    world.topic.recreate()
    world.publish(new)
    world.stub.configure(latency_ms=0)
    worker.thaw()
    worker.wait(expect=(0, 1))

    world.drain()
    taken = {id for (id,) in world.sql("SELECT id FROM chargeonce.payments")}
    world.assert_charged([c for c in old if c["orderId"] in taken] + new)
    assert "seems to have been deleted" in worker.stderr


def test_an_offset_without_a_mark_is_believed_and_gets_one(world):
    world.topic.publish_transaction(OLD)
    world.drain()
    drop_marks(world)
    world.drain()
    assert duplicates(world) == 0
    late = world.committed()
    world.topic.recreate()
    world.publish(NEW)
    world.topic.commit(world.group, late)
    world.drain()
    world.assert_charged(OLD + NEW)


def test_retention_of_what_was_read_makes_nothing_come_again(world):
    charge(world, OLD)
    world.topic.delete_before({0: 20})
    world.drain()
    assert duplicates(world) == 0
    world.assert_charged(OLD)


def test_a_worker_goes_on_when_retention_removes_its_mark(world):
    worker = world.start_worker()
    world.publish(OLD)
    wait_until(lambda: world.lag() == 0, "the records to be read")
    world.topic.delete_before({0: 50})
    world.publish(NEW)
    wait_until(lambda: world.lag() == 0, "the later records to be read")
    worker.stop()
    world.assert_charged(OLD + NEW)


def test_an_earlier_consumers_records_are_held_when_kafka_forgets_the_offsets(world):
    world.publish(OLD)
    world.topic.commit(world.group, world.topic.end_offsets())
    world.run("resume", "--accept-offsets")
    charge(world, NEW)
    world.topic.forget(world.group)

    world.drain(expect=3)
    assert world.states() == {"succeeded": len(NEW), "held": len(OLD)}
    world.assert_charged(NEW)
