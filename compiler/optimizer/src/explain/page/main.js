
// The summary, the table of operators, the inspector, and the page that holds them all.

function header() {
  const figure = ({ ms, bytes }) => (ms === undefined ? size(bytes) : duration(ms));
  const tile = (label, text) => html("div", {}, html("dt", {}, label), html("dd", {}, text));
  // Times first, since they are what a reader came for.
  const times = facts.summary.filter((it) => it.ms !== undefined).reverse();
  const sizes = facts.summary.filter((it) => it.ms === undefined).reverse();
  const nodes = facts.nodes === 1 ? "one node" : `${facts.nodes} nodes`;
  return html(
    "header",
    {},
    html("h1", {}, "shardlift ", html("span", {}, `${facts.isAnalyzed ? "profile" : "plan"} on ${nodes}`)),
    html("dl", {}, [...times, ...sizes].map((it) => tile(it.label.replace("Query ", ""), figure(it)))),
    html(
      "details",
      {},
      html("summary", {}, html("code", {}, facts.statement.slice(0, 2000))),
      html("pre", { id: "statement" }, facts.statement.trim()),
    ),
  );
}

const bar = (part, whole) => html("span", { class: "bar" }, html("i", { style: `width: ${percent(part, whole)}` }));

function spread({ nodes }) {
  const busiest = most(nodes.map((node) => node.rows));
  const column = ({ node, rows }) =>
    html("i", { style: `height: ${percent(rows, busiest)}`, title: `${nodeName(node)}: ${exact(rows)}` });
  return html("span", { class: "spread" }, nodes.map(column));
}

const flagged = (text) => html("span", { class: "flag" }, text);
const busiest = (operator, figure) => most(operator.nodes.map((node) => node[figure]));
const unlessZero = (print, value) => (value > 0 ? print(value) : null);

function skewCell(operator) {
  const text = operator.skew && `${operator.skew.toFixed(2)}×`;
  return text && [spread(operator), isSkewed(operator) ? flagged(text) : text];
}

function missCell({ miss, thinnedBy }) {
  if (miss) return flagged(missText(miss));
  return facts.isAnalyzed && thinnedBy.length > 0 && html("span", { class: "faint" }, "join filters");
}

const FIGURES = [
  ["Estimated rows", (it) => exact(it.estimate.rows)],
  ["Actual rows", (it) => it.rows !== undefined && exact(it.rows)],
  ["Off by", missCell],
  ["Skew", skewCell],
  ["Time", (it) => unlessZero(duration, busiest(it, "ms"))],
  ["Blocked", (it) => unlessZero(duration, busiest(it, "blocked"))],
  ["Estimated memory", (it) => unlessZero(size, it.estimatedMemory)],
  ["Peak memory", (it) => unlessZero(size, busiest(it, "memory"))],
  ["Sent", (it) => it.sent !== null && size(it.sent)],
  ["Spilled", (it) => unlessZero(size, it.spilled)],
];

// Beside what was measured, the table has no room for these.
const MINOR_FIGURES = [
  ["Estimated width", (it) => size(it.estimate.width)],
  ["Estimated cost", (it) => (it.estimate.cost / 1000).toFixed(1)],
];

function table() {
  const figures = facts.isAnalyzed ? FIGURES : [...FIGURES, ...MINOR_FIGURES];
  const columns = figures.filter(([, figure]) => operators.some(figure));
  const indent = Math.min(12, 150 / most(operators.map((operator) => operator.depth)));
  const row = (operator) => {
    const name = html("td", { style: `padding-left: ${8 + operator.depth * indent}px` }, shortName(operator));
    const values = columns.map(([, figure]) => html("td", {}, figure(operator)));
    const cells = [html("td", {}, operator.id), name, values];
    return selectable(html("tr", { style: tint(operator.fragment) }, cells), operator);
  };
  const headings = ["", "Operator", ...columns.map(([label]) => label)];
  const head = html("thead", {}, html("tr", {}, headings.map((label) => html("th", {}, label))));
  return html("div", { class: "pane" }, html("table", { id: "operators" }, head, html("tbody", {}, operators.map(row))));
}

const pair = (label, ...value) => html("div", { class: "pair" }, html("span", {}, label), html("span", {}, value));

// Selects a subject, and brings it into view in the graph.
function pointer(subject, label, figure) {
  const go = () => {
    select(subject);
    const operator = subject.members ? subject.members[0] : subject;
    standIns.get(operator)?.[0].scrollIntoView({ block: "center", inline: "center" });
  };
  return html("button", { class: "pair", title: label, click: go }, html("span", {}, label), html("span", {}, figure));
}

const named = (operator) => `${operator.id}  ${shortName(operator)}`;

function overview() {
  const top = (heading, subjects, score, label, figure) => {
    const best = subjects.filter((it) => score(it) > 0).sort((a, b) => score(b) - score(a));
    const entries = best.slice(0, 4).map((it) => pointer(it, label(it), figure(it)));
    return entries.length > 0 && [html("h4", {}, heading), entries];
  };
  const exchanges = operators.filter((it) => it.isExchange);
  const error = (it) => it.miss && Math.abs(Math.log(it.miss));
  const cost = (it) => it.estimate.cost - sum(it.inputs.map((input) => input.estimate.cost));
  return [
    html("h3", {}, "Where to look"),
    top("Busiest pipelines", pipelines, (it) => it.work, (it) => `${it.name}  ${it.title}`, (it) => duration(it.work)),
    !facts.isAnalyzed && top("Costliest operators", operators, cost, named, (it) => (cost(it) / 1000).toFixed(1)),
    top("Heaviest exchanges", exchanges, weight, named, (it) => size(weight(it))),
    top("Furthest from their estimates", operators, error, named, (it) => missText(it.miss)),
    top("Most skewed", operators.filter(isSkewed), (it) => it.skew, named, (it) => `${it.skew.toFixed(1)}×`),
    top("Spilled", operators, (it) => it.spilled, named, (it) => size(it.spilled)),
    html("p", { class: "faint" }, "Select an operator or a pipeline for its details."),
  ];
}

function perNode(heading, runs, value, print) {
  const greatest = most(runs.map(value));
  const row = (run) => pair(nodeName(run.node), bar(value(run), greatest), print(value(run)));
  return runs.length > 0 && [html("h4", {}, heading), runs.map(row)];
}

function aboutPipeline(pipeline) {
  const showCode = () => {
    pipeline.listing.open = true;
    pipeline.listing.scrollIntoView();
  };
  return [
    perNode(`Working time of pipeline ${pipeline.name}`, pipeline.runs, (run) => run.work, duration),
    html("h4", {}, "Its operators, with their rows"),
    pipeline.members.map((operator) => pointer(operator, named(operator), exact(operator.rows))),
    pipeline.listing && html("button", { class: "action", click: showCode }, "Show its code"),
  ];
}

function aboutOperator(operator) {
  const detail = (text) => {
    const [, label, body] = text.match(/^(.*?): (.*)$/s) ?? [text, "", text];
    return [html("h4", {}, label), html("code", {}, body)];
  };
  return [
    html("h3", {}, `${operator.id}  ${operator.title}`),
    pair("Runs in", `fragment ${operator.fragment}, on ${facts.sites[operator.fragment]}`),
    operator.source !== null && pair("Reads", `fragment ${operator.source}`),
    [...FIGURES, ...MINOR_FIGURES].map(([label, figure]) => figure(operator) && pair(label, figure(operator))),
    operator.details.map(detail),
    operator.nodes.length > 1 && perNode("Rows on each node", operator.nodes, (it) => it.rows, exact),
    operator.pipeline && aboutPipeline(operator.pipeline),
  ];
}

const inspector = html("aside", { id: "inspector" });

// `subject` is an operator, a pipeline, or nothing for the overview.
function select(subject) {
  document.querySelectorAll(".lit").forEach((element) => element.classList.remove("lit"));
  const related = subject ? [subject, subject.pipeline, ...(subject.members ?? [])] : [];
  related.flatMap((it) => standIns.get(it) ?? []).forEach((element) => element.classList.add("lit"));
  const back = html("button", { class: "back", click: () => select(null), "aria-label": "Close" }, "×");
  const about = (it) => (it.members ? [html("h3", {}, it.title), aboutPipeline(it)] : aboutOperator(it));
  inspector.replaceChildren();
  fill(inspector, {}, subject ? [back, about(subject)] : overview());
}

function section(heading, note, body, tools) {
  const top = html("div", { class: "top" }, html("h2", {}, heading), html("p", {}, note), tools);
  return html("section", {}, top, body);
}

function page() {
  const { pane, buttons } = graph();
  const key = (kind, label) => html("span", { class: "key" }, html("i", { class: kind }), label);
  const graphKeys = [
    hasDataNodes && key("running", `exchange, as wide as its ${facts.isAnalyzed ? "" : "estimated "}bytes`),
    facts.isAnalyzed && key("heat", "its pipeline's working time"),
    key("socket", "a join's build side"),
  ];
  const phaseKeys = [key("waiting", "waiting for join filters"), key("compiling", "compiling"), key("running", "running; the dark share is work, the rest blocked")];
  const listings = pipelines.filter((pipeline) => pipeline.compiled).map(listing);
  const sections = [
    section("Fragments", graphKeys, pane, buttons),
    pipelines.length > 0 && section("Timeline", phaseKeys, timeline()),
    section("Operators", facts.isAnalyzed && "Time and peak memory are those of the node with most.", table()),
    listings.length > 0 && section("Generated code", "The kernels that ran, counting of rows included.", html("div", { id: "code" }, listings)),
  ];
  document.body.append(header(), html("div", { class: "columns" }, html("main", {}, sections), inspector));
  addEventListener("keydown", (event) => event.key === "Escape" && select(null));
  select(null);
}

page();
