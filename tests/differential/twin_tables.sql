-- The ledger, in the lines that describe.c writes for the model.
SELECT format('payment %s v%s %s attempt=%s checks=%s amount=%s owner=%s due=%s first=%s last=%s '
              'key_sent=%s released=%s waived=%s endpoint=%s run=%s method=%s used=%s key=%s '
              'stripe=%s reason=%s advice=%s request=%s',
              id, version, state, attempt, checks, coalesce(amount, 0), coalesce(owner, 0),
              twin.ms(due_at), twin.ms(first_sent_at), twin.ms(last_sent_at), twin.ms(key_sent_at),
              twin.ms(released_at),
              (SELECT coalesce(bit_or(1 << array_position(
                   '{cap_charge,cap_customer_day,cap_run,cap_day}', cap) - 1), 0)
               FROM unnest(waived) cap),
              endpoint, run_id, payment_method, used_method, idempotency_key, stripe_id, reason,
              advice, request)
FROM chargeonce.payments WHERE id LIKE 'o%'
UNION ALL SELECT format('mismatch %s %s open=%s', payment_id, stripe_id, (closed_at IS NULL)::integer)
FROM chargeonce.mismatches
UNION ALL SELECT format('worker %s seen=%s obeys=%s', id, twin.ms(date_trunc('ms', seen_at)),
                        facts_version)
FROM chargeonce.workers
UNION ALL SELECT format('retry %s first=%s given_up=%s due=%s new_default=%s tried=%s', payment_id,
                        first_attempt, (stage = 'given_up')::integer, twin.ms(due_at),
                        twin.ms(new_default_at), twin.ms(tried_at))
FROM chargeonce.retries
UNION ALL SELECT format('need %s %s', id, need) FROM chargeonce.payments WHERE need IS NOT NULL
UNION ALL SELECT format('line %s %s served=%s', customer_id, worker, twin.ms(served_at))
FROM chargeonce.lines
UNION ALL SELECT format('claim %s %s', worker, number) FROM chargeonce.claims
-- The model adds the totals up afresh, and so has no line like this.
UNION ALL SELECT format('usage of %s %s is off by %s', cap, subject, sum(amount))
FROM (TABLE chargeonce.cap_usage
      UNION ALL SELECT c.* FROM chargeonce.cap_changes, unnest(changes) c
      UNION ALL SELECT day, cap, subject, currency, -amount FROM chargeonce.cap_usage_scanned) usage
WHERE day >= chargeonce.utc_day(now()) - 1 GROUP BY day, cap, subject HAVING sum(amount) <> 0
UNION ALL SELECT format('facts %s', version) FROM chargeonce.facts
UNION ALL SELECT format('pause %s', cause) FROM chargeonce.pauses
UNION ALL SELECT format('run %s paused=%s canceled=%s', run_id, twin.ms(paused_at), canceled::integer)
FROM chargeonce.run_pauses
UNION ALL SELECT format('checkpoint %s at=%s mark=%s,%s,%s hold=%s', partition, position, mark_kind,
                        mark_offset, mark_hash, hold_below)
FROM chargeonce.checkpoints
UNION ALL SELECT format('letter %s@%s %s', partition, "offset", convert_from(value, 'UTF8'))
FROM chargeonce.dead_letters
