-- Removes a worker and hands its open rows to the resolver. A worker that stopped in good order
-- has none. The caller holds the lock on the worker's row.
CREATE FUNCTION chargeonce.retire_worker(gone bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    freed bigint;
BEGIN
    UPDATE chargeonce.payments
    SET state = CASE state WHEN 'sending' THEN 'unknown' ELSE state END,
        reason = CASE state WHEN 'sending' THEN 'worker_died' ELSE reason END,
        owner = NULL, due_at = now(), version = version + 1
    WHERE id = ANY (ARRAY(SELECT unnest(ids) FROM chargeonce.claims WHERE worker = gone))
      AND owner = gone AND state IN ('queued', 'sending', 'unknown', 'processing');
    GET DIAGNOSTICS freed = ROW_COUNT;
    DELETE FROM chargeonce.workers WHERE id = gone;
    RETURN freed;
END $$;

-- Retires the workers whose heartbeat has stopped. One that has only just connected waits, so that
-- after a database outage everybody can first record the outcomes they hold.
CREATE FUNCTION chargeonce.retire_dead_workers(me bigint) RETURNS bigint LANGUAGE sql AS $$
    SELECT coalesce(sum(chargeonce.retire_worker(id)), 0)::bigint
    FROM (SELECT id FROM chargeonce.workers
          WHERE seen_at < now() - interval '6 seconds' AND id <> me
            AND (SELECT started_at < now() - interval '2 seconds'
                 FROM chargeonce.workers WHERE id = me)
          FOR UPDATE SKIP LOCKED) dead
$$;

-- A heartbeat. Returns the worker's part of the rate limit, or NULL when it was given up for dead.
-- Workers that are not hungry keep a little more than they use, and the hungry split the rest.
-- Nobody takes what another still holds, so the parts never add up to more than the limit.
CREATE FUNCTION chargeonce.share_rate(me bigint, rate float8, is_hungry boolean, used float8)
RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    others record;
    share float8 := 0;
BEGIN
    IF rate > 0 THEN
        PERFORM pg_advisory_xact_lock(hashtext('chargeonce.share_rate'));
        SELECT count(*) AS total, count(*) FILTER (WHERE hungry) AS hungry,
               coalesce(sum(rate_used * 1.2) FILTER (WHERE NOT hungry), 0) AS kept,
               coalesce(sum(rate_share), 0) AS held
        INTO others FROM chargeonce.workers
        WHERE id <> me AND seen_at > now() - interval '2 seconds';
        share := CASE
            WHEN is_hungry
                THEN greatest((rate - others.kept) / (others.hungry + 1), rate / (others.total + 1))
            WHEN others.hungry > 0 THEN least(used * 1.2, rate / (others.total + 1))
            ELSE rate / (others.total + 1) END;
        share := greatest(least(share, rate - others.held), 0);
    END IF;
    UPDATE chargeonce.workers
    SET seen_at = now(), hungry = is_hungry, rate_used = used, rate_share = share WHERE id = me;
    RETURN CASE WHEN found THEN share END;
END $$;
