-- Each node generates its own part of the eight TPC-H tables.
CALL load_tpch(0.1);

CREATE VIEW sales_by_segment AS
SELECT c_mktsegment AS segment, count(*) AS orders, sum(o_totalprice) AS total
FROM customer JOIN orders ON o_custkey = c_custkey
WHERE o_orderdate >= DATE '1997-01-01'
GROUP BY c_mktsegment;

-- The two tables are distributed by different keys, so rows must move between the nodes.
EXPLAIN SELECT * FROM sales_by_segment ORDER BY total DESC;

SELECT * FROM sales_by_segment ORDER BY total DESC;
