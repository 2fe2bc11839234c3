SELECT version FROM chargeonce.facts
