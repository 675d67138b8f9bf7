// The page's facts, what follows from them, and the helpers that make elements.
"use strict";

const facts = JSON.parse(document.getElementById("facts").textContent);

// An estimate this many times off, or a node with this many times the mean, is pointed out.
const BAD_ESTIMATE = 10;
const BAD_SKEW = 1.5;
// Fewer rows than this cannot slow a query, however they are guessed or spread.
const FEW_ROWS = 1000;

// Children that are strings become text nodes, so nothing here can turn text into markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const percent = (part, whole) => `${whole > 0 ? (100 * part) / whole : 0}%`;

const exact = (count) => Math.round(count).toLocaleString("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const short = (count) => COMPACT.format(Math.round(count));
const digits = (value) => String(Number(value.toPrecision(3)));
const duration = (ms) => (ms >= 1000 ? `${digits(ms / 1000)} s` : `${digits(ms)} ms`);

function size(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${digits(Math.round(bytes) / 1024 ** power)} ${units[power]}`;
}

// Red and amber are left for heat and for compiling.
const HUES = [215, 165, 268, 318, 192, 105, 240, 140];
const tint = (fragment) => `--hue: ${HUES[fragment % HUES.length]}`;

const hasDataNodes = facts.sites.some((site) => site !== "the coordinator");
const nodeName = (node) => (node > 0 ? `node ${node}` : hasDataNodes ? "coordinator" : "this node");

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

function readOperators() {
  const actuals = grouped(facts.actuals, (actual) => actual.operator);
  const path = [];
  const operators = facts.operators.map((given, index) => {
    const nodes = (actuals.get(index + 1) ?? []).sort((a, b) => a.node - b.node);
    const operator = { ...given, id: index + 1, inputs: [], nodes };
    if (nodes.length > 0) operator.rows = sum(nodes.map((node) => node.rows));
    path[given.depth] = operator;
    path[given.depth - 1]?.inputs.push(operator);
    return operator;
  });
  for (const operator of [...operators].reverse()) {
    const used = [...operator.usesFilters, ...operator.inputs.flatMap((it) => it.thinnedBy)];
    operator.thinnedBy = used.filter((filter) => !operator.buildsFilters.includes(filter));
    operator.miss = miss(operator);
    operator.skew = skew(operator);
    operator.spilled = sum(operator.nodes.map((node) => node.spilled));
  }
  return operators;
}

// Actual rows over estimated ones, if that is worth a look.
function miss({ rows, nodes, estimate, thinnedBy }) {
  if (rows === undefined || Math.max(rows, estimate.rows) < FEW_ROWS) return null;
  // Replicated rows are estimated once, and counted on each node.
  const areCopies = nodes.every((node) => node.rows === nodes[0].rows);
  const counts = areCopies ? [rows, nodes[0].rows] : [rows];
  const ratios = counts.map((count) => Math.max(count, 1) / Math.max(estimate.rows, 1));
  const isUnder = ratios.every((ratio) => ratio >= BAD_ESTIMATE);
  const isOver = thinnedBy.length === 0 && ratios.every((ratio) => ratio <= 1 / BAD_ESTIMATE);
  return isUnder ? ratios.at(-1) : isOver ? ratios[0] : null;
}

// The busiest node's rows over the mean.
function skew({ rows, nodes }) {
  return nodes.length > 1 && rows > 0 ? (most(nodes.map((it) => it.rows)) * nodes.length) / rows : null;
}

const isSkewed = (operator) => operator.skew >= BAD_SKEW && operator.rows >= FEW_ROWS;
const missText = (miss) => (miss > 1 ? `${short(miss)}× more` : `${short(1 / miss)}× fewer`);

// What an exchange sent, or else what it is expected to carry.
const weight = (it) => (facts.isAnalyzed ? (it.sent ?? 0) : it.estimate.rows * it.estimate.width);

// A stream's type, or a scan with only the end of its path.
const shortName = ({ title }) =>
  title
    .replace(/^Streaming \(type: (?:PART REDISTRIBUTE )?(.*)\)$/, "$1")
    .replace(/^Foreign Scan on (?:[^*]*\/(?=[^*/][^/]*))?/, "Scan of ");

// A pipeline with its runs on all nodes.
function readPipelines() {
  const traces = [...facts.traces];
  traces.sort((a, b) => a.fragment - b.fragment || a.pipeline - b.pipeline || a.node - b.node);
  return [...grouped(traces, (it) => `${it.fragment}.${it.pipeline}`)].map(([name, runs]) => {
    const members = runs[0].operators.map((id) => operators[id - 1]);
    const compiled = runs.find((run) => run.code);
    const first = members[0] ? shortName(members[0]).replace(/^(Seq Scan on|Scan of) /, "") : compiled?.code.steps[0];
    const last = compiled?.code.steps.at(-1).replace(/ into .*| the fragment's| a(?= )/, "");
    const title = [first ?? "pass rows on", last].filter(Boolean).join(" → ");
    runs.forEach((run) => (run.work = Math.max(run.phases[2] - run.blocked, 0)));
    const work = most(runs.map((run) => run.work));
    const pipeline = { name, title, fragment: runs[0].fragment, members, runs, compiled, work };
    members.forEach((operator) => (operator.pipeline = pipeline));
    return pipeline;
  });
}

const operators = readOperators();
const pipelines = readPipelines();

// The elements that stand for an operator or a pipeline, to be lit when it is selected.
const standIns = new Map();

function selectable(element, subject) {
  standIns.set(subject, [...(standIns.get(subject) ?? []), element]);
  const onKey = (event) => event.key === "Enter" && select(subject);
  return fill(element, { tabindex: 0, click: () => select(subject), keydown: onKey }, []);
}
