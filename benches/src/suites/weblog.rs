//! A month of page views in one wide table, with long texts whose frequencies follow Zipf's law.

use anyhow::Result;

use super::synthetic::Values::*;
use super::synthetic::{self, Column, Definition, Row, draw};
use crate::cache::Cache;
use crate::workload::{Query, Workload};

const VIEWS_AT_SCALE_ONE: f64 = 4_000_000.0;
/// 1 March 2025.
const START: i64 = 1_740_787_200;
const SECONDS: i64 = 31 * 86_400;

const SYLLABLES: [&str; 16] = [
    "ka", "mi", "ro", "te", "na", "su", "lo", "vi", "der", "an", "pol", "es", "tri", "gu", "ben",
    "o",
];
const CYRILLIC: [&str; 16] = [
    "ка", "ми", "ро", "те", "на", "су", "ло", "ви", "дер", "ан", "пол", "ес", "три", "гу", "бен",
    "о",
];
const SCREENS: [(i64, i64); 7] =
    [(1920, 1080), (390, 844), (1366, 768), (360, 800), (1536, 864), (2560, 1440), (820, 1180)];
const SYSTEMS: [&str; 5] = ["Windows", "Android", "iOS", "macOS", "Linux"];

const COLUMNS: [Column; 36] = [
    ("view_id", Bigint(|row| Some(view_id(row)))),
    ("viewed_at", Timestamp(|row| Some(second(row)))),
    ("viewed_on", Date(|row| Some(second(row)))),
    ("visitor", Bigint(|row| Some(visitor(row)))),
    ("visit", Bigint(|row| Some(draw(visit(row), "id").any()))),
    (
        "account",
        Integer(|row| trait_of(row, "member").happens(12).then(|| visitor(row) % 9_000_000)),
    ),
    ("address", Integer(|row| Some(trait_of(row, "address").below(1 << 32)))),
    ("site", Integer(|row| Some(site(row)))),
    ("url", Text(|row| Some(url(row)))),
    ("title", Text(|row| Some(title(page(row))))),
    ("referrer", Text(|row| Some(referrer(row)))),
    ("search", Text(|row| Some(search(row)))),
    ("source", Smallint(|row| Some(draw(visit(row), "source").skewed(9)))),
    (
        "campaign",
        Smallint(|row| {
            Some(if row.draw("paid").happens(2) { 1 + row.draw("ad").skewed(40) } else { 0 })
        }),
    ),
    ("agent", Text(|row| Some(agent(trait_of(row, "agent").skewed(20_000))))),
    ("os", Text(|row| Some(trait_of(row, "os").among(&SYSTEMS).into()))),
    ("device", Text(|row| Some(device(row)))),
    ("language", Text(|row| Some(SYLLABLES[trait_of(row, "language").skewed(8) as usize].into()))),
    ("country", Text(|row| Some(word(draw(city(row), "country").skewed(200), &SYLLABLES)))),
    ("city", Integer(|row| Some(city(row)))),
    ("latitude", Double(|row| Some(draw(city(row), "north").fraction() * 120.0 - 55.0))),
    ("longitude", Double(|row| Some(draw(city(row), "east").fraction() * 360.0 - 180.0))),
    ("screen_width", Smallint(|row| Some(trait_of(row, "screen").among(&SCREENS).0))),
    ("screen_height", Smallint(|row| Some(trait_of(row, "screen").among(&SCREENS).1))),
    ("method", Text(|row| Some(if row.draw("post").happens(4) { "POST" } else { "GET" }.into()))),
    ("status", Smallint(|row| Some(status(row)))),
    ("bytes_sent", Integer(|row| Some(300 + row.draw("bytes").skewed(4_000_000)))),
    (
        "load_ms",
        Integer(|row| row.draw("timed").happens(70).then(|| 20 + row.draw("load").skewed(60_000))),
    ),
    (
        "dns_ms",
        Smallint(|row| row.draw("looked up").happens(15).then(|| row.draw("dns").skewed(900))),
    ),
    ("scrolled", Real(|row| row.draw("read").happens(40).then(|| row.draw("scroll").fraction()))),
    ("clicks", Smallint(|row| Some(row.draw("clicks").skewed(12)))),
    ("is_reload", Boolean(|row| Some(row.draw("reload").happens(7)))),
    ("has_cookies", Boolean(|row| Some(trait_of(row, "cookies").happens(93)))),
    (
        "experiment",
        Text(|row| trait_of(row, "tested").happens(5).then(|| phrase(visitor(row) % 30, 2, "-"))),
    ),
    (
        "revenue",
        Decimal(12, 2, |row| {
            row.draw("sold").happens(1).then(|| row.draw("price").skewed(200_000).into())
        }),
    ),
    ("request", Text(|row| Some(format!("{:016x}", row.draw("request").any())))),
];

pub fn workload(scale: f64, cache: &Cache) -> Result<Workload> {
    let (name, size) = (format!("weblog-{scale}"), (VIEWS_AT_SCALE_ONE * scale) as i64);
    let log =
        Definition { name: "view_log", rows: |size| size, columns: &COLUMNS, key: Some("visitor") };
    let tables = synthetic::tables(&name, "edition 1", size, &[log], cache)?;
    Ok(Workload { name, tables, queries: Query::list(include_str!("queries/weblog.sql")) })
}

/// One view has a round number, by which a query finds it.
fn view_id(row: Row) -> i64 {
    if row.number == row.size / 3 { 1 << 62 } else { row.draw("view").any() }
}

/// Views arrive up to a minute out of order.
fn second(row: Row) -> i64 {
    START + row.number * SECONDS / row.size + row.draw("delay").below(60)
}

/// A visit has about four views, among those of some hundreds of others.
fn visit(row: Row) -> i64 {
    (row.number + row.draw("visit").below(2000)) / 4
}

/// A third of the visits are by regulars, of whom a few never seem to leave.
fn visitor(row: Row) -> i64 {
    let (who, people) = (draw(visit(row), "who"), row.size / 4);
    let is_regular = draw(visit(row), "regular").happens(33);
    draw(if is_regular { who.skewed(people) } else { who.below(people) }, "visitor").any()
}

/// Something that is the same in all of a visitor's views.
fn trait_of(row: Row, label: &str) -> synthetic::Draw {
    draw(visitor(row), label)
}

fn city(row: Row) -> i64 {
    trait_of(row, "city").skewed(9000)
}

fn site(row: Row) -> i64 {
    1 + draw(visit(row), "site").skewed(3000)
}

fn page(row: Row) -> i64 {
    site(row) << 32 | row.draw("page").skewed(row.size / 200 / site(row) + 3)
}

fn status(row: Row) -> i64 {
    if row.draw("fine").happens(90) {
        200
    } else {
        row.draw("status").among(&[304, 301, 404, 500, 403, 503])
    }
}

/// Each number has a word of its own, of two syllables or more.
fn word(number: i64, syllables: &[&str; 16]) -> String {
    let digits =
        std::iter::successors(Some(number + 16), |rest| Some(rest / 16).filter(|it| *it > 0));
    digits.map(|rest| syllables[rest as usize % 16]).collect()
}

fn words(seed: i64, count: i64, syllables: &[&str; 16]) -> Vec<String> {
    let nth = |place| word(draw(seed.wrapping_mul(31) ^ place, "word").skewed(50_000), syllables);
    (0..count).map(nth).collect()
}

fn phrase(seed: i64, count: i64, between: &str) -> String {
    words(seed, count, &SYLLABLES).join(between)
}

fn host(site: i64) -> String {
    let prefix = if draw(site, "www").happens(60) { "www." } else { "" };
    let ending = draw(site, "ending").among(&["com", "org", "net", "io"]);
    format!("https://{prefix}{}.example.{ending}", word(site * 7, &SYLLABLES))
}

fn location(page: i64) -> String {
    let section = word(draw(page, "section").skewed(300), &SYLLABLES);
    let slug = phrase(page, 2 + draw(page, "slug").below(8), "-");
    format!("{}/{section}/{slug}", host(page >> 32))
}

/// One in seven has tracking parameters, which make it unique and now and then very long.
fn url(row: Row) -> String {
    let mut url = location(page(row));
    if row.draw("tracked").happens(14) {
        let state = phrase(row.number, row.draw("state").skewed(80), "%20");
        url += &format!("?click={:x}&state={state}", row.draw("click").any());
    }
    url
}

/// A fifth of the sites write in Cyrillic.
fn title(page: i64) -> String {
    let syllables = if draw(page >> 32, "script").happens(20) { &CYRILLIC } else { &SYLLABLES };
    let words = words(page, 3 + draw(page, "title").below(10), syllables);
    let capitalized = words.iter().map(|word| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + rest
    });
    Vec::from_iter(capitalized).join(" ")
}

fn referrer(row: Row) -> String {
    match row.draw("came").below(10) {
        0..3 => String::new(),
        3..7 => location(site(row) << 32 | row.draw("previous").skewed(50)),
        _ => location(row.draw("other").skewed(100_000) << 32 | row.draw("link").skewed(20)),
    }
}

fn search(row: Row) -> String {
    let sought = row.draw("sought").skewed(row.size * 100);
    let count =
        if row.draw("searched").happens(14) { 1 + draw(sought, "terms").below(5) } else { 0 };
    phrase(sought, count, " ")
}

fn device(row: Row) -> String {
    let count = if trait_of(row, "phone").happens(20) { 2 } else { 0 };
    phrase(trait_of(row, "model").skewed(300), count, " ")
}

fn agent(number: i64) -> String {
    let (system, version) =
        (draw(number, "os").among(&SYSTEMS), 140 - draw(number, "age").skewed(60));
    let kind = draw(number, "kind").among(&["", "Mobile ", "Tablet ", "CrawlerBot/2.1 "]);
    format!(
        "Mozilla/5.0 ({system}; {}) AppleWebKit/537.36 (KHTML, like Gecko) \
         Chrome/{version}.0.{number}.0 {kind}Safari/537.36",
        phrase(number, 2, " ")
    )
}
