-- null_aggregates
SELECT count(pressure), sum(pressure), min(pressure), avg(fault), count(note) FROM reading;

-- null_filter
SELECT count(*), sum(coalesce(pressure, fault, 0)) FROM reading WHERE note IS NULL AND (pressure > 900 OR fault IS NOT NULL);

-- null_groups
SELECT fault, note, count(*) AS n FROM reading GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10;

-- null_join
SELECT count(*), count(b.id), sum(b.pressure) FROM reading a LEFT JOIN reading b ON b.id = a.replaces;

-- null_not_in
SELECT count(*) FROM reading WHERE id NOT IN (SELECT replaces FROM reading WHERE replaces IS NOT NULL);

-- null_sort
SELECT id, pressure FROM reading ORDER BY pressure NULLS FIRST, id LIMIT 5 OFFSET 3000;

-- float_filter
SELECT count(*), avg(x), max(y) FROM reading WHERE x * x + y * y < 0.25 AND heat > 20;

-- float_groups
SELECT floor(x * 50) AS i, floor(y * 50) AS j, avg(heat), var_samp(x + y) FROM reading GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 10;

-- float_functions
SELECT sum(exp(-x * x) * cos(y)), sum(power(abs(x), 1.5)), sum(round(y * 1000) + 1000) FROM reading;

-- float_distinct
SELECT count(DISTINCT x) FROM reading;

-- wide_sums
SELECT sensor % 10 AS lane, sum(energy), min(energy), max(energy) FROM reading GROUP BY 1 ORDER BY 1;

-- wide_arithmetic
SELECT sum(energy * tariff), sum(round(energy, 2)) FROM reading WHERE energy > 1000000;

-- wide_groups
SELECT energy, count(*) AS n FROM reading GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10;

-- deleted_count
SELECT count(*) FROM pruned;

-- deleted_scan
SELECT count(*), sum(tariff), max(x) FROM pruned WHERE sensor < 500;

-- deleted_groups
SELECT sensor, count(*) AS n, avg(heat) FROM pruned GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10;

-- deleted_join
SELECT count(*), sum(b.tariff) FROM reading a JOIN pruned b ON b.id = a.replaces;
