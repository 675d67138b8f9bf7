//! The report as an SVG chart: a row for each query, and a mark for each engine's time.
//!
//! The axis is logarithmic, so that equal ratios are equal distances. Bars would need a zero.

use super::{OURS, Report, Run, figure};

const WIDTH: f64 = 860.0;
const MARGIN: f64 = 20.0;
const ROW_HEIGHT: f64 = 20.0;
/// Room on the right for the speedups.
const PLOT_RIGHT: f64 = WIDTH - 130.0;
/// A generous average at the chart's font size.
const CHAR_WIDTH: f64 = 7.2;

/// Each engine's colour and shape. Either alone tells them apart.
const MARKS: [(&str, &str); 4] = [
    ("#0072b2", "m-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0"),
    ("#e69f00", "m-4-4h8v8h-8z"),
    ("#009e73", "m0-5.5l5.5 10h-11z"),
    ("#cc79a7", "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z"),
];

pub fn svg(report: &Report) -> String {
    let mut chart = Chart { body: String::new(), y: MARGIN };
    let axis = Axis::new(report);
    for run in &report.runs {
        chart.panel(&report.title(run.threads), run, &axis);
    }
    let machine = format!("{}, {} cores", report.machine.processor, report.machine.cores);
    chart.text(MARGIN, r##"fill="#666""##, &machine);
    let Chart { body, y } = chart;
    let height = y + MARGIN;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
{body}</svg>
"##
    )
}

/// Whole powers of ten of milliseconds, shared by all panels.
struct Axis {
    left: f64,
    lowest: i32,
    highest: i32,
}

impl Axis {
    fn new(report: &Report) -> Self {
        let queries = || report.runs.iter().flat_map(|run| &run.queries);
        let powers = || queries().flat_map(|q| q.timings.values()).map(|t| t.time_ms.log10());
        let lowest = powers().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        let highest = powers().reduce(f64::max).unwrap_or(0.0).floor() as i32 + 1;
        let longest_name = queries().map(|query| query.name.len()).fold(14, usize::max).min(40);
        Self { left: 2.0 * MARGIN + longest_name as f64 * CHAR_WIDTH, lowest, highest }
    }

    fn x(&self, ms: f64) -> f64 {
        let share = (ms.log10() - f64::from(self.lowest)) / f64::from(self.highest - self.lowest);
        self.left + share * (PLOT_RIGHT - self.left)
    }

    /// 1, 2 and 5 times each power.
    fn ticks(&self) -> impl Iterator<Item = f64> {
        let tick = |step, power| format!("{step}e{power}").parse().unwrap_or(1.0);
        (self.lowest..self.highest)
            .flat_map(move |power| [1, 2, 5].map(|step| tick(step, power)))
            .chain([tick(1, self.highest)])
    }
}

/// Draws from the top down. `y` is the middle of the current row.
struct Chart {
    body: String,
    y: f64,
}

impl Chart {
    fn panel(&mut self, title: &str, run: &Run, axis: &Axis) {
        self.text(MARGIN, r#"font-size="15" font-weight="bold""#, title);
        self.y += 1.3 * ROW_HEIGHT;
        self.legend(run);
        self.y += 1.4 * ROW_HEIGHT;
        self.grid(axis, run.queries.len() + 1);
        if run.engines.len() > 1 {
            self.text(WIDTH - MARGIN, r##"text-anchor="end" fill="#666""##, "vs fastest peer");
        }
        for query in &run.queries {
            self.row(&query.name, "normal", run, axis, |engine| query.ms(engine));
        }
        self.row("geometric mean", "bold", run, axis, |engine| run.mean_ms(engine));
        self.y += 1.8 * ROW_HEIGHT;
    }

    fn legend(&mut self, run: &Run) {
        let mut x = MARGIN + 6.0;
        for (index, engine) in run.engines.iter().enumerate() {
            let label = format!("{} {}", engine.name, engine.version);
            self.mark(index, x, &label);
            self.text(x + 12.0, "", &label);
            x += 36.0 + label.len() as f64 * CHAR_WIDTH;
        }
    }

    fn grid(&mut self, axis: &Axis, rows: usize) {
        self.text(MARGIN, r##"fill="#666""##, "ms, log scale");
        let (top, height) = (self.y + ROW_HEIGHT / 2.0, rows as f64 * ROW_HEIGHT);
        for tick in axis.ticks() {
            let x = axis.x(tick);
            self.text(x, r##"text-anchor="middle" fill="#666""##, &tick.to_string());
            self.stroke(&format!("M{x:.1} {top}v{height}"), "#e4e4e4");
        }
    }

    fn row(
        &mut self,
        name: &str,
        weight: &str,
        run: &Run,
        axis: &Axis,
        ms: impl Fn(&str) -> Option<f64>,
    ) {
        self.y += ROW_HEIGHT;
        self.text(MARGIN, &format!(r#"font-weight="{weight}""#), name);
        self.stroke(&format!("M{:.1} {}H{PLOT_RIGHT}", axis.left, self.y), "#f0f0f0");
        // In reverse, so that shardlift's mark is on top.
        for (index, engine) in run.engines.iter().enumerate().rev() {
            if let Some(ms) = ms(&engine.name) {
                self.mark(index, axis.x(ms), &format!("{}: {} ms", engine.name, figure(ms)));
            }
        }
        let fastest_peer =
            run.engines[1..].iter().filter_map(|peer| ms(&peer.name)).reduce(f64::min);
        let verdict = match (ms(OURS), fastest_peer) {
            (Some(ours), Some(peer)) => format!("{:.2}x", peer / ours),
            (Some(ours), None) => format!("{} ms", figure(ours)),
            (None, _) => "failed".to_owned(),
        };
        self.text(
            WIDTH - MARGIN,
            &format!(r#"text-anchor="end" font-weight="{weight}""#),
            &verdict,
        );
    }

    fn mark(&mut self, engine: usize, x: f64, tooltip: &str) {
        let ((colour, shape), y, tooltip) = (MARKS[engine % MARKS.len()], self.y, escaped(tooltip));
        self.body += &format!(
            "<path d=\"M{x:.1} {y}{shape}\" fill=\"{colour}\"><title>{tooltip}</title></path>\n"
        );
    }

    fn stroke(&mut self, path: &str, colour: &str) {
        self.body += &format!("<path d=\"{path}\" stroke=\"{colour}\"/>\n");
    }

    fn text(&mut self, x: f64, attributes: &str, text: &str) {
        let (baseline, text) = (self.y + 4.0, escaped(text));
        self.body += &format!("<text x=\"{x:.1}\" y=\"{baseline}\" {attributes}>{text}</text>\n");
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace(char::is_control, " ")
}
