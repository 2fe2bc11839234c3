"""A small Schema Registry on loopback, and Confluent's own serializer in front of it."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from .waiting import TIMEOUT_S


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(200, self.server.register(unquote(self.path.split("/")[2]), body))

    def do_GET(self):
        registry, path = self.server, unquote(urlsplit(self.path).path)
        registry.asked.append(path)
        registry.answering.wait(TIMEOUT_S)
        if any(self.headers[name] != value for name, value in registry.required.items()):
            self.reply(401, {"error_code": 401})
        elif registry.status:
            self.reply(registry.status, {"error_code": registry.status})
        elif path in registry.paths:
            self.reply(200, registry.paths[path])
        else:
            self.reply(404, {"error_code": 40403})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    """Reads fail with `status` if set, or without the `required` headers, and await `answering`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths, self.versions, self.required, self.asked = {}, {}, {}, []
        self.status = None
        self.answering = threading.Event()
        self.answering.set()
        self.client = confluent.SchemaRegistryClient({"url": self.url})
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A worker that stops hangs up on its question."""

    def register(self, subject, body):
        version = self.versions[subject] = self.versions.get(subject, 0) + 1
        number, guid = sum(self.versions.values()), str(uuid.uuid4())
        entry = body | {"id": number, "guid": guid, "subject": subject, "version": version}
        self.paths[f"/schemas/ids/{number}"] = self.paths[f"/schemas/guids/{guid}"] = entry
        self.paths[f"/subjects/{subject}/versions/{version}"] = entry
        return entry

    def reference(self, subject, schema, references=()):
        stored = confluent.Schema(json.dumps(schema), "AVRO", list(references))
        version = self.client.register_schema_full_response(subject, stored).version
        return confluent.SchemaReference(
            f"{schema['namespace']}.{schema['name']}", subject, version
        )

    def writer(self, schema, references=(), *, in_header=False):
        """A function from a value to the record's bytes and headers."""
        conf = {"subject.name.strategy": confluent.topic_subject_name_strategy}
        if in_header:
            conf["schema.id.serializer"] = confluent.header_schema_id_serializer
        stored = confluent.Schema(json.dumps(schema), "AVRO", list(references))
        serializer = AvroSerializer(self.client, stored, conf=conf)

        def write(value):
            context = SerializationContext("commands", MessageField.VALUE, [])
            return serializer(value, context), context.headers

        return write
