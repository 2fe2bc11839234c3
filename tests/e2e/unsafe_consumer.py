"""A payment consumer as they are often written, for `audit` to catch. Do not copy it.

It charges with a new idempotency key on every try, saves afterwards, and commits by the batch.
"""

import json
import urllib.error
import urllib.parse
import urllib.request
import uuid

import psycopg
from confluent_kafka import Consumer, TopicPartition

from harness.waiting import TIMEOUT_S

TRIES = 3


class UnsafeConsumer:
    """Reads partition 0 of a world's topic, and saves to its table `paid (id text)`."""

    def __init__(self, world, *, endpoint, metadata_key=None):
        self._world = world
        self._endpoint = endpoint
        self._metadata_key = metadata_key
        self._http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def drain(self, batch_size):
        topic = self._world.topic
        end = topic.end_offsets()[0]
        consumer = Consumer(
            {
                "bootstrap.servers": self._world.kafka.brokers,
                "group.id": f"{self._world.group}-unsafe",
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 10,
            }
        )
        try:
            for start in range(0, end, batch_size):
                at = TopicPartition(topic.name, 0, start)
                self._handle_batch(consumer, at, min(batch_size, end - start))
        finally:
            consumer.close()

    def _handle_batch(self, consumer, start, count):
        for _ in range(TRIES):
            consumer.assign([start])
            try:
                for message in consumer.consume(count, TIMEOUT_S):
                    self._handle(json.loads(message.value()))
            except urllib.error.HTTPError as error:
                error.close()  # the whole batch comes again
            else:
                consumer.commit(asynchronous=False)
                return
        raise AssertionError("the batch keeps failing")

    def _handle(self, command):
        for _ in range(TRIES):
            self._charge(command)
            try:
                self._world.sql("INSERT INTO paid VALUES (%s)", command["orderId"])
            except psycopg.Error:
                continue
            return
        raise AssertionError("the save keeps failing")

    def _charge(self, command):
        form = {
            "amount": command["amountCents"],
            "currency": command["currency"],
            "customer": command["customerId"],
        }
        if self._endpoint == "payment_intents":
            method = command["paymentMethodId"]
            form |= {"payment_method": method, "confirm": "true", "off_session": "true"}
        if self._metadata_key:
            form[f"metadata[{self._metadata_key}]"] = command["orderId"]
        request = urllib.request.Request(
            f"{self._world.stub.url}/v1/{self._endpoint}",
            urllib.parse.urlencode(form).encode(),
            {"Authorization": "Bearer sk_test_unsafe", "Idempotency-Key": str(uuid.uuid4())},
        )
        self._http.open(request, timeout=TIMEOUT_S).close()
