-- count_filtered
SELECT count(*) FROM view_log WHERE campaign <> 0;

-- sums
SELECT sum(bytes_sent), count(*), avg(screen_width), avg(load_ms) FROM view_log;

-- distinct_visitors
SELECT count(DISTINCT visitor) FROM view_log;

-- distinct_searches
SELECT count(DISTINCT search) FROM view_log;

-- first_and_last
SELECT min(viewed_at), max(viewed_at), min(url), max(title) FROM view_log;

-- campaigns
SELECT campaign, count(*) AS views FROM view_log WHERE campaign <> 0 GROUP BY 1 ORDER BY views DESC, 1;

-- visitors_by_city
SELECT city, count(DISTINCT visitor) AS visitors FROM view_log GROUP BY 1 ORDER BY visitors DESC, 1 LIMIT 10;

-- city_report
SELECT city, sum(clicks), count(*) AS views, avg(screen_width), count(DISTINCT visitor)
FROM view_log GROUP BY 1 ORDER BY views DESC, 1 LIMIT 10;

-- visitors_by_device
SELECT os, device, count(DISTINCT visitor) AS visitors FROM view_log WHERE device <> ''
GROUP BY 1, 2 ORDER BY visitors DESC, 1, 2 LIMIT 10;

-- top_searches
SELECT search, count(*) AS views FROM view_log WHERE search <> '' GROUP BY 1 ORDER BY views DESC, 1 LIMIT 10;

-- searchers
SELECT search, count(DISTINCT visitor) AS visitors FROM view_log WHERE search <> ''
GROUP BY 1 ORDER BY visitors DESC, 1 LIMIT 10;

-- top_visitors
SELECT visitor, count(*) AS views FROM view_log GROUP BY 1 ORDER BY views DESC, 1 LIMIT 10;

-- visitor_searches
SELECT visitor, extract(minute FROM viewed_at) AS at_minute, search, count(*) AS views FROM view_log
GROUP BY 1, 2, 3 ORDER BY views DESC, 1, 2, 3 LIMIT 10;

-- one_view
SELECT viewed_at, url FROM view_log WHERE view_id = 4611686018427387904;

-- url_contains
SELECT count(*) FROM view_log WHERE url LIKE '%kamiro%';

-- searches_to_pages
SELECT search, min(url), min(title), count(*) AS views, count(DISTINCT visitor) FROM view_log
WHERE title LIKE '%Sulo%' AND url NOT LIKE '%.org/%' AND search <> ''
GROUP BY 1 ORDER BY views DESC, 1 LIMIT 10;

-- title_any_case
SELECT count(*) FROM view_log WHERE title ILIKE '%tenaka%';

-- latest_rows
SELECT * FROM view_log WHERE url LIKE '%kami%' ORDER BY viewed_at DESC, view_id LIMIT 10;

-- first_searches
SELECT search FROM view_log WHERE search <> '' ORDER BY search LIMIT 10;

-- slowest_pages
SELECT url, load_ms FROM view_log WHERE load_ms IS NOT NULL ORDER BY load_ms DESC, view_id LIMIT 25;

-- url_lengths
SELECT site, avg(length(url)) AS characters, count(*) FROM view_log
GROUP BY 1 HAVING count(*) > 100 ORDER BY characters DESC, 1 LIMIT 25;

-- referring_hosts
SELECT regexp_replace(referrer, '^https?://(?:www\.)?([^/]+)/.*$', '\1') AS host, count(*) AS views, min(referrer)
FROM view_log WHERE referrer <> '' GROUP BY 1 ORDER BY views DESC, 1 LIMIT 25;

-- sections
SELECT split_part(url, '/', 4) AS section, count(*) AS views FROM view_log GROUP BY 1 ORDER BY views DESC, 1 LIMIT 10;

-- robots
SELECT CASE WHEN lower(agent) LIKE '%bot%' THEN 'robot' WHEN agent LIKE '%Mobile%' THEN 'phone' ELSE 'desk' END AS kind,
  count(*), sum(bytes_sent) FROM view_log GROUP BY 1 ORDER BY 1;

-- addresses
SELECT address, status, count(*) AS views, sum(clicks), avg(screen_height) FROM view_log
GROUP BY 1, 2 ORDER BY views DESC, 1, 2 LIMIT 10;

-- repeated_views
SELECT view_id, address, count(*) AS views, sum(clicks), avg(screen_width) FROM view_log
GROUP BY 1, 2 ORDER BY views DESC, 1 LIMIT 10;

-- top_urls
SELECT url, count(*) AS views FROM view_log GROUP BY 1 ORDER BY views DESC, 1 LIMIT 10;

-- site_titles
SELECT title, count(*) AS views FROM view_log
WHERE site = 1 AND viewed_on BETWEEN DATE '2025-03-08' AND DATE '2025-03-21' AND NOT is_reload AND title <> ''
GROUP BY 1 ORDER BY views DESC, 1 LIMIT 10;

-- site_paths
SELECT source, CASE WHEN campaign = 0 THEN referrer ELSE '' END AS came_from, url, count(*) AS views
FROM view_log WHERE site = 1 AND viewed_on >= DATE '2025-03-10' AND NOT is_reload
GROUP BY 1, 2, 3 ORDER BY views DESC, 1, 2, 3 LIMIT 10 OFFSET 1000;

-- by_minute
SELECT date_trunc('minute', viewed_at) AS at_minute, count(*) FROM view_log
WHERE viewed_on BETWEEN DATE '2025-03-14' AND DATE '2025-03-15' AND status = 200
GROUP BY 1 ORDER BY 1 LIMIT 10 OFFSET 100;

-- errors_by_hour
SELECT date_trunc('hour', viewed_at) AS at_hour, count(*) FILTER (WHERE status >= 500) AS errors, count(*), sum(revenue)
FROM view_log GROUP BY 1 ORDER BY errors DESC, 1 LIMIT 10;

-- load_percentiles
SELECT country, percentile_cont(0.95) WITHIN GROUP (ORDER BY load_ms) AS slow FROM view_log GROUP BY 1 ORDER BY 1;

-- returns
SELECT count(*) FROM (
  SELECT viewed_at, lag(viewed_at) OVER (PARTITION BY visitor ORDER BY viewed_at) AS previous FROM view_log) t
WHERE viewed_at > previous + INTERVAL '30 minutes';
