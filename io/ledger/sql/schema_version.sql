SELECT max(version) FROM chargeonce.migrations
