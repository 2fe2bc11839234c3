"""What only real Kafka, PostgreSQL and signals can do to a worker."""

import signal

import pytest
from confluent_kafka.admin import NewPartitions

from harness import command, commands, wait_until
from harness.faults import COOPERATIVE, SHORT_SESSION
from harness.waiting import TIMEOUT_S


def test_retention_is_noticed_after_kafka_has_forgotten_the_groups_offsets(make_world):
    world = make_world(partitions=1)
    sent = commands(30)
    world.publish(sent[:10])
    world.drain()
    world.topic.forget(world.group)
    world.publish(sent[10:])
    world.topic.delete_before({0: 25})

    assert "removed offsets 10 to 24 unread" in world.drain(expect=1).stderr
    world.assert_charged(sent[:10])
    assert "from offset 10 to" in world.run("resume", "--accept-offsets").stderr
    world.drain()
    world.assert_charged(sent[:10] + sent[25:])


def test_forgotten_offsets_alone_stop_nothing(make_world):
    world = make_world(partitions=1)
    sent = commands(20)
    world.publish(sent[:10])
    world.drain()
    world.topic.forget(world.group)
    world.publish(sent[10:])
    world.topic.delete_before({0: 10})
    world.drain()
    world.assert_charged(sent)


@pytest.mark.parametrize("frozen", [False, True], ids=["running", "frozen"])
def test_a_topic_made_again_under_a_worker_is_not_read_from_the_old_offset(make_world, frozen):
    world = make_world(partitions=1)
    old, new = commands(50, "old"), commands(100, "new")
    world.publish(old[:40])
    world.drain()
    world.publish(old[40:])
    worker = world.start_worker()
    wait_until(lambda: world.lag() == 0, "the old topic to be read")
    if frozen:
        worker.freeze()
    world.topic.recreate()
    world.publish(new)
    worker.thaw()

    assert "seems to have been deleted" in worker.wait(expect=1).stderr
    assert world.committed() == {}
    world.drain()
    world.assert_charged(old + new)


@pytest.mark.parametrize("abort", [False, True], ids=["commit", "abort"])
def test_a_drain_waits_for_the_records_behind_an_open_transaction(make_world, abort):
    world = make_world(partitions=1)
    before, inside, behind = (commands(3, name) for name in ("before", "inside", "behind"))
    world.publish(before)
    producer = world.topic.producer(transactional_id=world.name)
    producer.init_transactions(TIMEOUT_S)
    producer.begin_transaction()
    world.publish(inside, producer=producer)
    world.publish(behind)

    worker = world.start_worker("--drain")
    worker.wait_for_log("open_transaction")
    world.assert_charged(before)
    (producer.abort_transaction if abort else producer.commit_transaction)(TIMEOUT_S)
    worker.wait()
    world.assert_charged(before + behind + ([] if abort else inside))
    assert world.lag() == 0


def test_a_locked_ledger_does_not_keep_a_worker_past_its_shutdown_deadline(world):
    sent = commands(300)
    world.stub.script(sent[0]["orderId"], "hang")
    world.publish(sent)
    worker = world.start_worker("--shutdown-timeout", "200ms")
    world.wait_for_charges(len(sent) - 1)
    with world.connect() as holder, holder.transaction():
        holder.execute("LOCK chargeonce.payments")
        worker.signal(signal.SIGTERM)
        assert "not_retired" in worker.wait(expect=1).stderr
    world.stub.release()
    world.sql("UPDATE chargeonce.workers SET seen_at = seen_at - interval '1 minute'")
    world.drain()
    world.assert_charged(sent)


def test_every_codec_with_empty_and_huge_records_among_the_commands(make_world):
    world = make_world(config={"max.message.bytes": 4_000_000})
    sent = []
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        batch = commands(40, codec)
        producer = world.topic.producer(compression_type=codec, message_max_bytes=4_000_000)
        world.publish([*batch[:20], b"", None, b"x" * 2_000_000, *batch[20:]], producer=producer)
        sent += batch
    assert "5 tombstones, 10 dead letters" in world.drain(expect=3).stdout
    world.assert_charged(sent)
    assert world.lag() == 0


def test_an_added_partition_is_read_from_its_start(make_world):
    world = make_world(partitions=1)
    worker = world.start_worker("-X", "topic.metadata.refresh.interval.ms=500")
    worker.wait_for_log("assigned")
    worker.freeze()
    world.topic.admin.create_partitions([NewPartitions(world.name, 2)])[world.name].result()
    world.topic.partitions = range(2)
    listing = world.topic.admin.list_topics
    wait_until(lambda: len(listing(world.name).topics[world.name].partitions) == 2, "the partition")
    world.topic.end_offsets()  # waits for its leader
    sent = commands(20)
    world.publish(sent, partition=1)
    worker.thaw()
    world.wait_for_charges(len(sent))
    worker.stop()
    world.assert_charged(sent)


@pytest.mark.parametrize("flags", [(), ("--batch-size", "1", "--concurrency", "1")], ids=str)
def test_many_copies_of_one_id_and_one_busy_customer(world, flags):
    sent = [command("same")] * 1000 + commands(100, customer="cus_busy")
    world.publish(sent)
    assert "999 duplicates" in world.drain(*flags).stdout
    world.assert_charged(sent)
    assert world.stub.requests("same")["count"] == 1


def test_two_cooperative_drains_do_not_drop_the_partition_that_passes_between_them(make_world):
    world = make_world(partitions=2)
    world.stub.configure(latency_ms=50)
    small = ("--drain", "--batch-size", "2", "--concurrency", "1", *COOPERATIVE, *SHORT_SESSION)
    sent = commands(200)
    world.publish(sent, partition=0)  # the one that the assignor moves
    first = world.start_worker(*small, "-X", "heartbeat.interval.ms=100")
    world.wait_for_charges(1)
    # The second round waits for this member's heartbeat.
    second = world.start_worker(*small, "-X", "heartbeat.interval.ms=2000")
    second.wait_for_log("assigned")
    world.stub.configure(latency_ms=0)
    first.wait()
    second.wait()
    world.assert_charged(sent)


def test_a_cooperative_worker_that_stops_before_its_first_assignment_does_not_crash(world):
    flags = (*COOPERATIVE, "-X", "heartbeat.interval.ms=50", "-X", "debug=cgrp")
    world.configure(log_level="debug")
    leader = world.start_worker(*flags)
    leader.wait_for_log("assigned")
    other = world.start_worker(*flags)
    other.wait_for_log("reading 2 partitions")
    other.freeze()
    joins = leader.stderr.count("Joining group")
    joiner = world.start_worker(*flags)
    leader.wait_for_log("Joining group", count=joins + 1)
    # The leader has asked to join again, and is away when its turn comes to assign.
    leader.freeze()
    other.thaw()
    joiner.wait_for_log("wait-sync")
    joiner.signal(signal.SIGTERM)
    wait_until(lambda: len(world.sql("TABLE chargeonce.workers")) == 2, "the joiner to retire")
    leader.thaw()
    joiner.wait()
