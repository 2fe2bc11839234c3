"""Database roles for approval; the fixture `roles` makes them."""

from .paths import ROOT

PASSWORD = "pw4roles"


def login(role):
    return {"PGUSER": role, "PGPASSWORD": PASSWORD}


def grant(world, roles):
    """From here on, commands run as the sender."""
    world.run("migrate")
    for variables in (
        [f"-vrole={roles.sender}"],
        [f"-vapprover={roles.approver}"],
        [f"-vrole={roles.both}", f"-vapprover={roles.both}"],
    ):
        world.run(*variables, "-f", ROOT / "deploy" / "grants.sql", program="psql")
    world.env |= login(roles.sender)
