"""Backing up a ledger, and going back to the backup."""

import subprocess


def dump(world):
    run = subprocess.run(["pg_dump"], env=world.env, check=True, stdout=subprocess.PIPE)
    return run.stdout


def restore(world, backup=b""):
    """Replaces the database with the backup, or with an empty one."""
    world.postgres.sql(f'DROP DATABASE "{world.database}" (FORCE)')
    world.postgres.sql(f'CREATE DATABASE "{world.database}"')
    psql = ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]
    subprocess.run(psql, env=world.env, input=backup, check=True, stdout=subprocess.DEVNULL)
    world.stub.expire_keys()
