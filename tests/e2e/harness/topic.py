"""One Kafka topic, as its producers and an administrator see it."""

import functools
import json
import subprocess

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka import ConsumerGroupTopicPartitions as GroupPartitions
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from .waiting import TIMEOUT_S, wait_until

NOT_READY = {
    KafkaError._NOENT,
    KafkaError._TRANSPORT,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}


@functools.cache
def _await_coordinator(brokers):
    """The admin client can crash when it asks a new broker about a group, as that has no
    coordinator yet. A consumer waits for one."""
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "harness", "log_level": 0})
    try:
        consumer.committed([TopicPartition("none", 0)], TIMEOUT_S)
    finally:
        consumer.close()


def patient(method):
    """Asks again while the broker is loading a new topic or recovering from a restart."""

    @functools.wraps(method)
    def repeat(self, *args):
        def attempt():
            try:
                return [method(self, *args)]
            except KafkaException as exception:
                if exception.args[0].code() not in NOT_READY:
                    raise
                # A client keeps the leaders that it knows, however stale they are.
                self.admin = AdminClient(self._client)
                return None

        return wait_until(attempt, f"the broker's answer to {method.__name__}")[0]

    return repeat


def encode(record):
    """A dict becomes JSON. Text and bytes go as they are, and None is a tombstone."""
    if isinstance(record, dict):
        record = json.dumps(record, ensure_ascii=False)
    return record.encode() if isinstance(record, str) else record


def key_of(record):
    return str(record.get("customerId", "")) if isinstance(record, dict) else None


class Topic:
    def __init__(self, brokers, name, partitions, config=None):
        self.name = name
        self.partitions = range(partitions)
        self._client = {
            "bootstrap.servers": brokers,
            "reconnect.backoff.max.ms": 500,
            "log_level": 2,
        }
        self._config = config or {}
        self._create()

    def _create(self):
        self.admin = AdminClient(self._client)
        new = NewTopic(self.name, len(self.partitions), config=self._config)
        self.admin.create_topics([new])[self.name].result(TIMEOUT_S)
        self.end_offsets()  # waits for the partitions' leaders

    def delete(self):
        self.admin.delete_topics([self.name])[self.name].result(TIMEOUT_S)

    def recreate(self):
        """Deletes the topic and makes an empty one of the same name."""
        self.delete()
        wait_until(lambda: self.name not in self.admin.list_topics().topics, "the topic to go")
        self._create()

    def forget(self, group):
        """As the broker does for a group that has been empty for a week."""
        self.admin.delete_consumer_groups([group])[group].result(TIMEOUT_S)

    def producer(self, **config):
        """Keyword names take _ for ., as in producer(transactional_id="t")."""
        dotted = {name.replace("_", "."): value for name, value in config.items()}
        return Producer(self._client | {"partitioner": "murmur2_random"} | dotted)

    def publish(self, records, *, partition=-1, key=None, producer=None):
        """Publishes in order, keyed by customer, and waits for every acknowledgement.

        A record may be a pair of its value and its headers.
        """
        if producer is None:
            producer = self.producer(queue_buffering_max_messages=0, max_in_flight=1)
        errors = []

        def note(error, _):
            if error:
                errors.append(error)

        for record in records:
            value, headers = record if isinstance(record, tuple) else (record, [])
            where = (key or key_of(value), partition)
            producer.produce(self.name, encode(value), *where, on_delivery=note, headers=headers)
        assert producer.flush(TIMEOUT_S) == 0, "the broker did not acknowledge every record"
        assert not errors

    def publish_transaction(self, records, *, abort=False, **options):
        producer = self.producer(transactional_id=self.name)
        producer.init_transactions(TIMEOUT_S)
        producer.begin_transaction()
        self.publish(records, producer=producer, **options)
        (producer.abort_transaction if abort else producer.commit_transaction)(TIMEOUT_S)

    def kcat(self, records):
        """Publishes a line a record with kcat, without keys."""
        lines = b"".join(encode(record) + b"\n" for record in records)
        kcat = ["kcat", "-P", "-b", self._client["bootstrap.servers"], "-t", self.name]
        subprocess.run(kcat, input=lines, check=True, timeout=TIMEOUT_S)

    def read(self):
        """Every committed message in the topic; each has key(), value() and partition()."""
        options = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer(self._client | options | {"enable.auto.commit": False})
        consumer.assign([self._at(*start) for start in self.start_offsets().items()])
        messages, unread = [], set(self.partitions)
        try:
            while unread:
                message = consumer.poll(TIMEOUT_S)
                assert message is not None, f"partitions {unread} did not reach their end"
                if error := message.error():
                    assert error.code() == KafkaError._PARTITION_EOF, error
                    unread.discard(message.partition())
                else:
                    messages.append(message)
        finally:
            consumer.close()
        return messages

    def start_offsets(self):
        return self._offsets(OffsetSpec.earliest())

    def end_offsets(self):
        return self._offsets(OffsetSpec.latest())

    @patient
    def committed(self, group):
        """{partition: offset}, without the partitions that have no commit."""
        _await_coordinator(self._client["bootstrap.servers"])
        request = GroupPartitions(group, [self._at(n) for n in self.partitions])
        answer = self.admin.list_consumer_group_offsets([request])[group].result(TIMEOUT_S)
        return {p.partition: p.offset for p in answer.topic_partitions if p.offset >= 0}

    @patient
    def commit(self, group, offsets):
        """Moves the offsets of a group that has no members."""
        _await_coordinator(self._client["bootstrap.servers"])
        request = GroupPartitions(group, [self._at(*offset) for offset in offsets.items()])
        answer = self.admin.alter_consumer_group_offsets([request])[group].result(TIMEOUT_S)
        assert not [p.error for p in answer.topic_partitions if p.error]

    def lag(self, group):
        position = self.start_offsets() | self.committed(group)
        return sum(end - position[n] for n, end in self.end_offsets().items())

    def delete_before(self, offsets):
        """Removes the start of each partition, as retention does."""
        requests = [self._at(*offset) for offset in offsets.items()]
        for future in self.admin.delete_records(requests).values():
            future.result(TIMEOUT_S)

    @patient
    def members(self, group):
        """The set of partitions that each member holds; empty during a rebalance."""
        _await_coordinator(self._client["bootstrap.servers"])
        found = self.admin.describe_consumer_groups([group])[group].result(TIMEOUT_S)
        if found.state.name != "STABLE":
            return []
        return [{p.partition for p in m.assignment.topic_partitions} for m in found.members]

    def _at(self, partition, *offset):
        return TopicPartition(self.name, partition, *offset)

    @patient
    def _offsets(self, spec):
        futures = self.admin.list_offsets({self._at(n): spec for n in self.partitions})
        return {at.partition: future.result(TIMEOUT_S).offset for at, future in futures.items()}
