SELECT chargeonce.hold_over_cap($1, $2::integer[], $3)
WHERE CASE WHEN chargeonce.is_current() THEN NOT chargeonce.all_fit_caps($1, $3) END
