-- Whether the ledger is where it last ran. core/payment/continuity.h has the rule by which a worker
-- moves it on, and docs/recovery.md what a person does.

-- `home` survives a restart, a failover and VACUUM FULL. It changes with a dump and restore, also of
-- only the data, since that writes every row anew. A standby, and a server that keeps no log of the
-- usual kind, have no timeline. None of this needs a superuser.
CREATE OR REPLACE FUNCTION chargeonce.present_place(OUT home text, OUT timeline bigint,
                                                    OUT server_started_at timestamptz)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    server_started_at := pg_postmaster_start_time();
    home := concat_ws(' ', (SELECT system_identifier FROM pg_control_system()),
                      (SELECT oid FROM pg_database WHERE datname = current_database()),
                      'chargeonce.payments'::regclass::oid,
                      (SELECT xmin FROM chargeonce.migrations WHERE version = 1));
    timeline := ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint;
EXCEPTION WHEN object_not_in_prerequisite_state OR feature_not_supported THEN
END $$;

INSERT INTO chargeonce.place (home, timeline) SELECT home, timeline FROM chargeonce.present_place()
ON CONFLICT DO NOTHING;

-- Why the ledger may lack writes: 'lost', 'restored' or 'promoted'. NULL when it is in its place.
CREATE OR REPLACE FUNCTION chargeonce.upheaval() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT CASE WHEN stored.has_lost THEN 'lost'
                        WHEN stored.home IS DISTINCT FROM present.home THEN 'restored'
                        WHEN stored.timeline <> present.timeline THEN 'promoted' END
            FROM chargeonce.present_place() present LEFT JOIN chargeonce.place stored ON true);
END $$;

-- The ledger has all that was written until this time, whatever it has lost. Only workers' heartbeats
-- count, as they note a change of place before they write. A person may have decided since the change.
CREATE OR REPLACE FUNCTION chargeonce.kept_until() RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN noticed_in IS NOT NULL THEN left_at
                ELSE greatest(arrived_at, (SELECT max(seen_at) FROM chargeonce.workers WHERE beats > 0),
                              (SELECT max(seen_at) FROM chargeonce.former_workers)) END
    FROM chargeonce.place
$$;

-- What keeps all workers from sending. A ledger that has left its place is paused with no row for it, so
-- that holds before any worker or command has noticed.
CREATE OR REPLACE VIEW chargeonce.standing_pauses AS
SELECT cause, detail, paused_at FROM chargeonce.pauses
UNION ALL
SELECT 'ledger_behind',
       CASE upheaval WHEN 'promoted' THEN 'PostgreSQL has failed over or gone back to a backup'
                     ELSE 'this is a restored or moved copy of the ledger' END
           || ', so it may lack the newest sends and decisions. Run `chargeonce reconcile --adopt` and '
              'then `chargeonce resume --reread`. If you know that it lacks nothing, as after a planned '
              'move, run `chargeonce resume --moved`',
       coalesce((SELECT noticed_at FROM chargeonce.place WHERE noticed_in IS NOT NULL), now())
FROM chargeonce.upheaval()
WHERE upheaval IS NOT NULL AND NOT EXISTS (SELECT FROM chargeonce.pauses WHERE cause = 'ledger_behind');

-- Notes between which times the ledger has left its place, if it has and that is not noted yet.
CREATE OR REPLACE FUNCTION chargeonce.note_departure() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    present record := chargeonce.present_place();
    here text := concat_ws(' ', present.home, present.timeline,
                           extract(epoch FROM present.server_started_at));
    built_at timestamptz;
BEGIN
    IF (SELECT relispopulated FROM pg_class WHERE oid = 'chargeonce.built'::regclass) THEN
        -- Beside a copy that was restored at another site, the ledger may have gone on until now.
        built_at := (SELECT at FROM chargeonce.built JOIN chargeonce.place USING (site));
    END IF;
    UPDATE chargeonce.place
    SET left_at = chargeonce.kept_until(), noticed_in = here,
        noticed_at = CASE WHEN built_at > greatest(arrived_at, noticed_at) THEN built_at ELSE now() END
    WHERE noticed_in IS DISTINCT FROM here
      AND ((home, timeline) IS DISTINCT FROM (present.home, present.timeline)
           OR coalesce(server_started_at <> present.server_started_at,
                       arrived_at < present.server_started_at));
END $$;

-- Makes the present place the ledger's own. Without `is_checked`, the next worker hears the witnesses as
-- after a restart.
CREATE OR REPLACE FUNCTION chargeonce.arrive(is_checked boolean) RETURNS void LANGUAGE sql AS $$
    UPDATE chargeonce.place
    SET home = present.home, timeline = present.timeline, site = DEFAULT, arrived_at = now(),
        noticed_in = NULL, server_started_at = CASE WHEN is_checked THEN present.server_started_at END
    FROM chargeonce.present_place() present
$$;

-- The last step of rebuilding the ledger from Stripe, which has shown what was sent.
CREATE OR REPLACE FUNCTION chargeonce.note_recovery() RETURNS void LANGUAGE sql AS $$
    SELECT chargeonce.note_departure();
    UPDATE chargeonce.place
    SET lost_after = left_at, lost_before = noticed_at, recovered_at = now(), has_lost = false,
        unproven_payments_before = NULL, unproven_refunds_before = NULL, newest_at_stripe_s = NULL;
    DELETE FROM chargeonce.unproven;
    SELECT chargeonce.arrive(is_checked => true)
$$;
