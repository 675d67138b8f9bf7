-- hot_join
SELECT region, sum(amount + credit) FROM payment JOIN account ON payer = account GROUP BY region ORDER BY region;

-- null_join
SELECT count(*), sum(credit) FROM payment LEFT JOIN account ON referrer = account;

-- hot_group
SELECT payer, sum(amount) AS paid FROM payment GROUP BY payer ORDER BY paid DESC, payer LIMIT 10;
