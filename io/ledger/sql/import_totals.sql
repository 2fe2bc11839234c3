SELECT state, count(*) FILTER (WHERE action = 'insert'), count(*) FILTER (WHERE action = 'replace'),
       count(*) FILTER (WHERE action NOT IN ('insert', 'replace'))
FROM pg_temp.import_plan GROUP BY state
