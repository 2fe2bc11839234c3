# Prometheus rules for one ledger. docs/monitoring.md has a runbook entry for each.
groups:
  - name: chargeonce
    rules:
      - alert: ChargeonceUnknownPaymentIsOld
        expr: max(chargeonce_oldest_unknown_age_seconds) > 3600
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A payment has been in doubt for over an hour
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceMismatch
        expr: max(chargeonce_open_mismatches) > 0
        labels: {severity: page}
        annotations:
          summary: Stripe has money that contradicts the ledger
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceNoWorker
        expr: absent(chargeonce_ledger_connected == 1)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No worker is connected to the ledger
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceStalled
        expr: chargeonce_stalled == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A worker has records and commits nothing
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceStripeDown
        expr: max(max_over_time(chargeonce_stripe_down[2m])) == 1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Stripe fails or refuses the key
          runbook: docs/monitoring.md#alerts
      - alert: ChargeoncePaused
        expr: max(chargeonce_paused) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: All workers are paused
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceDeadLetters
        expr: max(chargeonce_open_dead_letters) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Some records could not be used
          runbook: docs/monitoring.md#alerts
      - alert: ChargeoncePaymentsHeld
        expr: sum(increase(chargeonce_payments_total{state="held"}[1h])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Payments were held in the last hour
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceCapNearlyUsed
        expr: max by (cap, currency) (chargeonce_cap_used_ratio) > 0.9
        labels: {severity: ticket}
        annotations:
          summary: A cap is over nine tenths used
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceThrottled
        expr: >-
          sum(rate(chargeonce_stripe_throttled_total[5m]))
          / sum(rate(chargeonce_stripe_requests_total[5m])) > 0.02
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Stripe's rate limit is below the setting
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceCannotCharge
        expr: max by (cause) (chargeonce_trouble{cause!="stripe_down"}) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Something other than an outage of Stripe keeps a worker from charging
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceDisputeToAnswer
        expr: max(chargeonce_disputes_to_answer) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A dispute awaits a response
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceAwaitingCustomer
        expr: max(chargeonce_payments_awaiting_customer) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: A payment waits for its customer, whom nobody has told
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceRefundFailed
        expr: max(chargeonce_failed_refunds) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A refund did not reach the customer, or more went back than was paid
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceEventsMissed
        expr: max(chargeonce_events_missed) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Refunds and disputes may be missing from the books
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceJobStuck
        expr: max(chargeonce_jobs_stuck) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A background job keeps failing, or results are not published
          runbook: docs/monitoring.md#alerts
      - alert: ChargeonceLedgerBehind
        expr: max(chargeonce_ledger_behind) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The ledger may have lost writes, and nothing is sent until a person acts
          runbook: docs/monitoring.md#alerts
