"""Drives the built programs from outside, against real Kafka and PostgreSQL (docs/testing.md)."""

from .commands import command, commands, payment_id
from .paths import BUILD, CHARGEONCE, ROOT, STUB
from .waiting import wait_until

__all__ = [
    "BUILD",
    "CHARGEONCE",
    "ROOT",
    "STUB",
    "command",
    "commands",
    "payment_id",
    "wait_until",
]
