"""The simulator's ledger against the real one (docs/testing.md)."""

from harness.paths import BUILD

# Rare moments that the whole storms may lack.
SIGHTS = [
    "is claimed already",
    "is fenced out",
    "is lost in a reconnect",
    "begin is stale",
    "has changed before its begin",
    "has changed before its record of a success",
    "has changed before its record of another kind",
    "would pass cap_run",
    "would pass cap_charge",
    "is taken after a resend",
    "is taken with its mismatch",
    "is taken from its line",
    "(cap_customer_day)",
    "(cap_run)",
    "(cap_day)",
    "(maybe_paid)",
    "(method_ruled_out)",
    "is freed for another look",
    "shows that its method works",
    "is void",
    "operator: retry",
    "operator: close",
    "with a new card",
    "with its card once more",
    "is unset before the retry",
    "books succeeded over declined",
    "is brought forward",
    "meets another server",
    "vouches for the ledger",
    "proves a loss",
    "resume --moved",
    "a send from before the loss fails",
    "has restarted before any worker checked it",
    "is taken as unproven",
    "is adopted, over its row",
    "gets its command",
    "is taken without approval",
    "arrives with its approval",
    "arrives with more than was approved",
    "was approved while a worker had it",
    "is approved as a refund",
    "may pass its cap",
    "is lifted",
    "waits for another refund",
    "waits for the schedule",
    "gets what others have left",
    "is too much beside open refunds",
    "is hurried",
    "an approval is refused for other terms",
    "is judged with another that is due",
    "is revived",
    "(less_is_left)",
    "(charge_disputed)",
    "(cap_refund_day)",
    "follows the books to declined",
    "is rebuilt as a refund, anew",
    "is rebuilt as a refund, over its row",
    "the refund of its run passes over",
    ":rest-2",
    "outlasts its hold",
    "is canceled after it was dropped",
    "was canceled ahead of its record",
    "leaves the schedule with its run",
    "resume --run meets a run that is refunded",
]


def replay(world, *cases):
    builds = [BUILD, BUILD.with_name(f"{BUILD.name}-sanitized")]
    program = next(b / "differential" for b in builds if (b / "differential").exists())
    output = world.run(*cases, program=program, timeout=180).stdout
    assert output.count("alike in seed") == len(cases), output


def test_whole_storms_leave_the_same_rows_after_every_transaction(world):
    replay(world, "2", "15")


def test_rare_races_leave_the_same_rows_after_every_transaction(world):
    replay(world, *SIGHTS)
