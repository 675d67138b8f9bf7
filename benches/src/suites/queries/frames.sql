-- group_few_texts
SELECT count(*), max(shop), max(units) FROM (SELECT shop, sum(units) AS units FROM sale GROUP BY shop) t;

-- group_two_texts
SELECT count(*), max(units) FROM (SELECT shop, brand, sum(units) AS units FROM sale GROUP BY shop, brand) t;

-- group_many_texts
SELECT count(*), max(units), sum(price) FROM (
  SELECT product, sum(units) AS units, avg(price) AS price FROM sale GROUP BY product) t;

-- group_means
SELECT count(*), sum(units), sum(rating), sum(price) FROM (
  SELECT aisle, avg(units) AS units, avg(rating) AS rating, avg(price) AS price FROM sale GROUP BY aisle) t;

-- group_many_ints
SELECT count(*), max(units), max(rating), max(price) FROM (
  SELECT buyer, sum(units) AS units, sum(rating) AS rating, sum(price) AS price FROM sale GROUP BY buyer) t;

-- group_median
SELECT count(*), sum(middle), sum(spread) FROM (
  SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price) AS middle, stddev_samp(price) AS spread
  FROM sale GROUP BY aisle, shelf) t;

-- group_range
SELECT count(*), sum(width) FROM (SELECT max(units) - min(rating) AS width FROM sale GROUP BY product) t;

-- group_top_two
SELECT count(*), sum(price) FROM (
  SELECT price, row_number() OVER (PARTITION BY buyer ORDER BY price DESC) AS place FROM sale WHERE price IS NOT NULL) t
WHERE place <= 2;

-- group_correlation
SELECT count(*), sum(fit) FROM (SELECT power(corr(units, rating), 2) AS fit FROM sale GROUP BY brand, aisle) t;

-- group_all_keys
SELECT count(*), max(price), max(sales) FROM (
  SELECT sum(price) AS price, count(*) AS sales FROM sale GROUP BY shop, brand, product, aisle, shelf, buyer) t;

-- join_small
SELECT count(*), sum(weight), sum(fee), max(carrier_name) FROM parcel JOIN carrier USING (carrier);

-- join_medium
SELECT count(*), sum(weight), sum(rent), max(depot.depot_code) FROM parcel JOIN depot USING (depot);

-- join_medium_outer
SELECT count(*), sum(weight), sum(rent), count(depot.depot_code) FROM parcel LEFT JOIN depot USING (depot);

-- join_medium_text
SELECT count(*), sum(weight), sum(rent), max(depot.depot) FROM parcel JOIN depot USING (depot_code);

-- join_large
SELECT count(*), sum(weight), sum(amount), max(invoice.label) FROM parcel JOIN invoice USING (parcel);

-- join_large_text
SELECT count(*), sum(weight), sum(amount) FROM parcel JOIN invoice USING (label);
