"""The person on duty in the chaos run, who does what the manual says and no more."""

from .waiting import wait_until

PATIENCE_S = 180
LEFT_TO_A_PERSON = """state = 'unknown'
    AND (key_sent_at IS NULL OR key_sent_at < now() - interval '23 hours')"""


class Operator:
    """`canceled` holds the ids that it has canceled and has not released since."""

    def __init__(self, world):
        self.world = world
        self.canceled = set()

    def run(self, *words, expect=0):
        return self.world.run(*words, expect=expect, timeout=PATIENCE_S)

    def ids(self, condition, *params):
        """Of payments and refunds, as commands take them."""
        query = f"SELECT ltrim(id, chr(1)) FROM chargeonce.operations WHERE {condition} ORDER BY id"
        return [id for (id,) in self.world.sql(query, *params)]

    def cancel(self, ids):
        """Returns those that were stopped in time."""
        self.run("cancel", *ids, "--yes", expect=(0, 3))
        stopped = self.ids("state = 'canceled' AND id = ANY(%s)", ids)
        self.canceled.update(stopped)
        return stopped

    def sees_the_pause(self):
        status = self.run("status", "--json", expect=(0, 3))
        causes = [pause["cause"] for pause in status.json()["pauses"]]
        return status.returncode == 3 and "ledger_behind" in causes

    def recover(self, lost_cancellations):
        """The steps of "Restoring" in docs/recovery.md. It repeats only half of the cancellations,
        so the product alone holds the others back until they are released."""
        repeated, forgotten = lost_cancellations[::2], lost_cancellations[1::2]
        wait_until(self.sees_the_pause, "`status` to show the pause", PATIENCE_S)
        self.run("reconcile", "--adopt", "--reason", "chaos", expect=(0, 3))
        self.run("cancel", *repeated, "--yes", expect=(0, 3))
        self.run("resume", "--reread", "--yes")
        wait_until(lambda: self.world.lag() == 0, "the lost records", PATIENCE_S)
        wait_until(lambda: not self.ids("state = 'queued' AND id = ANY(%s)", forgotten))
        self.run("reconcile", "--since", "24h", expect=(0, 3))

        assert not self.ids("state IN ('sending', 'succeeded') AND id = ANY(%s)", forgotten)
        assert not self.canceled & self.world.stub.requests().keys()
        self.canceled.difference_update(forgotten)
        self.release()
        self.run("retry", "--schedule", "--all", "--yes", expect=(0, 3))

    def release(self):
        for reason in ("restored", "reread"):
            if self.ids("state = 'held' AND reason = %s", reason):
                self.run("release", "--all", "--only", reason, "--yes", expect=(0, 3))

    def resolve(self):
        """Settles what workers may only look up. `resolve` wants the last send to be long past."""
        ids = self.ids(LEFT_TO_A_PERSON)
        self.world.sql(
            "UPDATE chargeonce.operations"
            " SET last_sent_at = last_sent_at - interval '2 hours', version = version + 1"
            f" WHERE {LEFT_TO_A_PERSON} AND ltrim(id, chr(1)) = ANY(%s)",
            ids,
        )
        for answer, chosen in (
            ("--not-paid", self.canceled.intersection(ids)),
            ("--resend", set(ids) - self.canceled),
        ):
            if chosen:
                self.run("resolve", *sorted(chosen), answer, "--yes", expect=(0, 3))
