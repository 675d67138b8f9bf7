//! The expressions that queries are made of.
//!
//! None can fail on any values of its kinds, and none shows a documented difference from
//! PostgreSQL. So any error is a finding, whatever the order of evaluation.
//!
//! `$` and a letter stand for an operand: that of a [`kind`], `x` for the result's own kind, `y` for
//! any one kind, or `o` for a comparison. `#` and a letter is a literal. `$1` repeats the first.

use super::schema::Kind::{self, *};

pub fn kind(letter: char) -> Kind {
    match letter {
        'i' => Int,
        'b' => Big,
        't' => Text,
        'n' => Decimal,
        'f' => Float,
        'p' => Bool,
        'd' => Date,
        's' => Timestamp,
        'c' => Char,
        'a' => Array,
        _ => panic!("no kind is called {letter}"),
    }
}

pub const COMPARISONS: &[&str] = &["=", "<", "<>", "<=", ">", ">=", "="];

pub const OF_ANY_KIND: &[&str] = &[
    "coalesce($x, $x)",
    "CASE WHEN $p THEN $x ELSE $x END",
    "CASE WHEN $p THEN $x END",
    "CASE WHEN $p THEN #x WHEN $p THEN #x ELSE #x END",
    "CASE $y WHEN #y THEN $x WHEN $y THEN $x END",
    "nullif($x, $x)",
    "greatest($x, $x)",
    "least($x, $x, #x)",
    "coalesce($x, #x)",
];

pub fn scalars(kind: Kind) -> &'static [&'static str] {
    match kind {
        Bool => &[
            "$y $o $y",
            "$y $o #y",
            "$y $o #y",
            "$y = $y",
            "$i $o $i",
            "$p AND $p",
            "$p OR $p",
            "$p OR $p",
            "NOT $p",
            "$y IS NULL",
            "$y IS NOT NULL",
            "$y IS NOT DISTINCT FROM $y",
            "$y IS DISTINCT FROM $y",
            "$y IN (#y, #y, #y)",
            "$y NOT IN (#y, #y)",
            "$y IN ($y, #y)",
            "$y BETWEEN #y AND #y",
            "$y NOT BETWEEN $y AND $y",
            "$y = #y OR $1 = #y",
            "$p AND $p OR $1 AND $p",
            "$p IS NOT TRUE",
            "$p IS FALSE",
            "$i $o $b",
            "$i $o $n",
            "$b $o #n",
            "$n $o #i",
            "$i IN (#n, #b)",
            "$f $o $i",
            "$d $o $s",
            "$d $o #s",
            "$s $o #d",
            "($y, $i) $o ($y, $i)",
            "($i, $y) IN ((#i, #y), (#i, #y))",
            "$t LIKE 'a%'",
            "$t NOT LIKE '%b%'",
            "$t LIKE '_'",
            "$t LIKE $t",
            "$t ILIKE '%A'",
            "$t LIKE '%a%b%'",
            "starts_with($t, $t)",
            "$t ~ '^a.*b'",
            "$t SIMILAR TO '(a|b)+'",
            "$i $o ANY (CAST($a AS INTEGER[]))",
            "$i $o ALL (CAST($a AS INTEGER[]))",
            "$a @> $a",
            "$a && $a",
            "$s - $s $o INTERVAL '30 days'",
            "$t IN ('a', 'b', '')",
            "$c = 'a '",
            "$i + CAST(1 AS BIGINT) $o $i",
        ],
        Int => &[
            "$i / 2 + $i / 2",
            "$i % 1000 + 1",
            "$i % 1000 - $i % 7",
            "($i % 1000) * ($i % 1000)",
            "$i % 3",
            "-($i / 2)",
            "abs($i / 3)",
            "CASE WHEN $i > 0 THEN $i / $1 END",
            "$i % nullif($i, 0)",
            "CAST($b % 100000 AS INTEGER)",
            "CAST($n % 1000 AS INTEGER)",
            "CAST($p AS INTEGER)",
            "CASE WHEN $b BETWEEN -9 AND 9 THEN CAST($1 AS SMALLINT) END",
            "CASE WHEN abs($f) < 99 THEN CAST($1 AS INTEGER) END",
            "length($t)",
            "length($c)",
            "strpos($t, $t)",
            "ascii($t)",
            "$d - $d",
            "CAST(extract(month FROM $d) AS INTEGER)",
            "CAST(extract(dow FROM $s) AS INTEGER)",
            "CAST(CAST($i AS TEXT) AS INTEGER)",
            "$i & $i",
            "($a)[$i % 4]",
            "cardinality($a)",
            "array_position($a, $i)",
            "gcd($i % 1000, $i % 1000)",
            "octet_length($t)",
            "width_bucket($n, 0, 10, 4)",
            "CAST(extract(week FROM $d) AS INTEGER)",
        ],
        Big => &[
            "CAST($i AS BIGINT)",
            "CAST($i AS BIGINT) + $i",
            "CAST($i AS BIGINT) * $i",
            "$b / 2 - $b / 4",
            "$b % 5",
            "$b % nullif($i, 0)",
            "CASE WHEN $b > 0 THEN $b / $1 END",
            "coalesce($i, $b)",
            "CAST($n % 1000000000000 AS BIGINT)",
            "$b | $b",
        ],
        Decimal => &[
            "$n + $n",
            "$n - $i",
            "$b + #n",
            "round(($n % 1000) * ($n % 1000), 2)",
            "($n % 100000) * $i",
            "-$n",
            "abs($n)",
            "round($n, 1)",
            "round($n)",
            "trunc($n, 1)",
            "floor($n)",
            "ceil($n)",
            "sign($n)",
            "$n % nullif($n, 0)",
            "CAST($b AS DECIMAL(22,2))",
            "CAST($n % 1000 AS DECIMAL(5,1))",
            "coalesce($i, $n)",
            "extract(year FROM $s)",
        ],
        Float => &[
            "$f + $f",
            "$f - $f",
            "$f * 2",
            "-$f",
            "abs($f)",
            "floor($f)",
            "CAST($i % 16 AS DOUBLE PRECISION)",
            "CAST($f AS REAL)",
        ],
        Text => &[
            "$t || $t",
            "$t || $i",
            "concat($t, $b, $t)",
            "upper($t)",
            "lower($t)",
            "substring($t FROM $i % 4 FOR 2)",
            "left($t, $i % 4)",
            "right($t, 1)",
            "trim($t)",
            "replace($t, 'a', #t)",
            "reverse($t)",
            "lpad($t, $i % 6, 'xy')",
            "split_part($t, 'b', 1)",
            "CAST($i AS TEXT)",
            "CAST($c AS TEXT)",
            "CAST($d AS TEXT)",
            "CAST($s AS TEXT)",
            "CAST($p AS TEXT)",
            "CAST(CAST($n AS DECIMAL(38,2)) AS TEXT)",
            "CAST($t AS VARCHAR(2))",
            "CAST($s - $s AS TEXT)",
            "array_to_string($a, ',', '*')",
            "concat_ws('-', $t, $i)",
            "regexp_replace($t, 'a|b', 'x', 'g')",
            "translate($t, 'ab', 'c')",
            "left(md5($t), 2)",
            "to_char($s, 'YYYY-MM-DD HH24')",
            "CAST(age($s, $s) AS TEXT)",
            "CAST(CAST($s AS TIME) AS TEXT)",
        ],
        Date => {
            &["$d + $i % 40", "$d - 1", "CAST($s AS DATE)", "CAST(date_trunc('month', $s) AS DATE)"]
        }
        Timestamp => &[
            "CAST($d AS TIMESTAMP)",
            "$d + INTERVAL '1 month'",
            "$s - INTERVAL '36 hours'",
            "$s + ($i % 9) * INTERVAL '1 day'",
            "date_trunc('week', $s)",
            "coalesce($d, $s)",
            "date_bin('5 days', $s, TIMESTAMP '2001-01-01')",
            "CAST(CAST($s AS TIMESTAMPTZ) AS TIMESTAMP)",
        ],
        Char => &["CAST($t AS CHAR(4))"],
        Array => &[
            "CAST(ARRAY[$i, $i] AS INTEGER[])",
            "$a || $a",
            "array_append($a, CAST($i AS INTEGER))",
            "array_remove($a, CAST($i AS INTEGER))",
            "($a)[2:3]",
        ],
    }
}

/// `§` stands for FILTER and OVER.
pub fn aggregates(kind: Kind) -> &'static [&'static str] {
    match kind {
        Bool => &["bool_or($p)§", "bool_and($p)§"],
        Big => &[
            "count(*)§",
            "count($y)§",
            "sum($i)§",
            "max($b)§",
            "count(DISTINCT $y)§",
            "sum(DISTINCT $i)§",
        ],
        Decimal => &[
            "sum($n)§",
            "sum($b)§",
            "min($n)§",
            "sum(DISTINCT $n)§",
            "CAST(avg($i % 100)§ AS DECIMAL(9,3))",
            "CAST(stddev($i % 100)§ AS DECIMAL(9,3))",
            "CAST(percentile_cont(0.25) WITHIN GROUP (ORDER BY $i)§ AS DECIMAL(13,2))",
            "CAST(avg(DISTINCT $i % 100)§ AS DECIMAL(9,3))",
        ],
        Float => &["max($f)§", "min($f)§", "sum(CAST($f AS DOUBLE PRECISION))§"],
        Text => &[
            "max($t)§",
            "min($t)§",
            "left(string_agg($t, ',' ORDER BY $1)§, 40)",
            "mode() WITHIN GROUP (ORDER BY $t)§",
        ],
        Int => &[
            "max($i)§",
            "min($i)§",
            "CAST(count(*)§ AS INTEGER)",
            "CAST(sum($i % 100)§ AS INTEGER)",
            "CAST(count(DISTINCT $y)§ AS INTEGER)",
            "percentile_disc(0.5) WITHIN GROUP (ORDER BY $i)§",
        ],
        Array => &[
            "max($a)§",
            "(array_agg(CAST($i AS INTEGER) ORDER BY CAST($1 AS INTEGER) DESC)§)[1:3]",
        ],
        _ => &["max($x)§", "min($x)§"],
    }
}

/// Window functions whose results depend on the order of peers.
pub const POSITIONAL: &[&str] =
    &["lag($x)§", "lead($x, 2, $x)§", "first_value($x)§", "last_value($x)§", "nth_value($x, 2)§"];
pub const RANKS: &[&str] = &["rank()§", "dense_rank()§"];
pub const NUMBERINGS: &[&str] = &["row_number()§", "CAST(ntile(3)§ AS BIGINT)"];

pub const FRAMES: &[&str] = &[
    "UNBOUNDED PRECEDING",
    "BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "BETWEEN 3 PRECEDING AND 1 PRECEDING",
    "BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
    "BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
    "CURRENT ROW",
    "2 PRECEDING",
];
pub const EXCLUSIONS: &[&str] =
    &["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"];
pub const DIRECTIONS: &[&str] = &["", " DESC", " NULLS FIRST", " DESC NULLS LAST"];
