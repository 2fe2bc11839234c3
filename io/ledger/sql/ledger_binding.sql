SELECT stripe_account, stripe_live FROM chargeonce.ledger
