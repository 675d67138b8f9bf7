-- cast_text
SELECT sum(length(CAST(o_totalprice AS text))), max(CAST(substring(o_clerk FROM 7) AS integer)) FROM orders;

-- distinct_counts
SELECT l_shipmode, count(DISTINCT l_partkey), count(DISTINCT l_suppkey) FROM lineitem GROUP BY 1;

-- filter_disjunction
SELECT count(*), sum(l_tax) FROM lineitem WHERE l_quantity > 45 OR (l_shipmode IN ('AIR', 'RAIL') AND l_commitdate > l_receiptdate);

-- filter_point
SELECT l_linenumber, l_comment FROM lineitem WHERE l_orderkey = 4000001;

-- float_math
SELECT sum(sqrt(CAST(l_extendedprice AS double precision)) * ln(CAST(l_quantity AS double precision) + 1)) FROM lineitem;

-- group_expression
SELECT date_trunc('month', l_shipdate) AS month, l_partkey % 7 AS lane, avg(l_discount), stddev_samp(l_quantity) FROM lineitem GROUP BY 1, 2;

-- group_few_strings
SELECT l_shipmode, l_shipinstruct, count(*), sum(l_quantity), min(l_shipdate), max(l_extendedprice) FROM lineitem GROUP BY 1, 2;

-- group_many_ints
SELECT l_partkey, l_suppkey, count(*) AS n, sum(l_quantity) AS q FROM lineitem GROUP BY 1, 2 ORDER BY q DESC, 1, 2 LIMIT 10;

-- group_many_strings
SELECT l_comment, count(*) AS n FROM lineitem GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10;

-- group_rollup
SELECT l_returnflag, l_shipmode, extract(year FROM l_shipdate) AS year, sum(l_extendedprice) FROM lineitem GROUP BY ROLLUP (l_returnflag, l_shipmode, extract(year FROM l_shipdate));

-- join_full_outer
SELECT count(*), count(c_custkey), count(o_orderkey) FROM (SELECT * FROM customer WHERE c_acctbal > 0) c FULL JOIN orders ON o_custkey = c_custkey;

-- join_large
SELECT count(*), sum(ps_supplycost * l_quantity) FROM lineitem JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey;

-- join_many_to_many
SELECT count(*), max(p_retailprice - ps_supplycost) FROM part JOIN partsupp ON p_partkey % 20000 = ps_suppkey WHERE p_size < 10;

-- join_range
SELECT count(*) FROM supplier JOIN part ON p_retailprice BETWEEN s_acctbal AND s_acctbal + 2 WHERE p_size = 7;

-- join_text_key
SELECT count(*), sum(b.o_totalprice) FROM orders a JOIN orders b ON a.o_comment = b.o_comment WHERE a.o_orderstatus = 'F' AND b.o_orderstatus = 'O';

-- percentile
SELECT l_shipmode, percentile_cont(0.9) WITHIN GROUP (ORDER BY CAST(l_extendedprice AS double precision)) FROM lineitem GROUP BY 1;

-- set_except
SELECT count(*) FROM (SELECT l_partkey, l_shipmode FROM lineitem WHERE l_returnflag = 'R' EXCEPT SELECT l_partkey, l_shipmode FROM lineitem WHERE l_returnflag = 'A') t;

-- sort_all
SELECT o_orderkey, o_clerk, o_totalprice FROM orders ORDER BY o_clerk, o_totalprice, o_orderkey LIMIT 5 OFFSET 1400000;

-- sort_top
SELECT * FROM lineitem ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 20;

-- text_functions
SELECT upper(substring(o_comment FROM 1 FOR 2)) AS head, max(length(o_clerk || o_comment)), count(*) FROM orders GROUP BY 1;

-- text_like
SELECT count(*) FROM lineitem WHERE l_comment LIKE '%furious%dep%';

-- text_regex
SELECT count(*) FROM orders WHERE regexp_replace(o_comment, '[aeiou]{2}', '') <> o_comment;

-- window_frame
SELECT max(moving) FROM (SELECT sum(o_totalprice) OVER (PARTITION BY o_clerk ORDER BY o_orderkey ROWS BETWEEN 9 PRECEDING AND CURRENT ROW) AS moving FROM orders) t;

-- window_rank
SELECT count(*), sum(l_extendedprice) FROM (SELECT l_extendedprice, rank() OVER (PARTITION BY l_suppkey ORDER BY l_extendedprice DESC) AS place FROM lineitem) t WHERE place <= 3;
