
// The plan as a graph. Rows flow upwards, and the operators of a fragment share a tinted
// ground.

const BOX = { width: 216, height: 42, spine: 30, padding: 7 };
const CELL = { width: 250, height: 62 };
const MARGIN = { x: 20, y: 36 };
const MOST_COLUMNS = 5;

// A cell holds an operator, the result, or the link below a shared WITH query's first scan.
function cells(operator) {
  const below = (input) => {
    const isShared = !operator.isExchange && input.fragment !== operator.fragment;
    return isShared ? { isLink: true, inputs: [cells(input)] } : cells(input);
  };
  const { fragment, isExchange, title } = operator;
  const inputs = operator.inputs.map(below);
  if (inputs.length === 2 && /Join$|^Nested Loop$/.test(title)) {
    inputs[1].isBuilt = true;
    // With the larger input straight below, a long chain of joins stays in one column.
    if (inputs[1].count > 2 * inputs[0].count) inputs.reverse();
  }
  const count = 1 + sum(inputs.map((input) => input.count ?? input.inputs[0].count));
  return { operator, fragment, isLink: isExchange, inputs, count };
}

// Gives each input the leftmost column that is free all the way down. Returns the last column
// that each row from this cell's on takes up.
function pack(cell) {
  const edge = [0];
  let shift = -1;
  for (const input of cell.inputs) {
    const rows = pack(input);
    shift = Math.max(shift + 1, most(rows.map((_, row) => (edge[row + 1] ?? -1) + 1)));
    rows.forEach((last, row) => (edge[row + 1] = last + shift));
    input.shift = edge[0] = shift;
  }
  return edge;
}

function spreadOut(cell, column, row) {
  Object.assign(cell, { column, row });
  cell.inputs.forEach((input) => spreadOut(input, column + input.shift, row + 1));
}

// Narrower, but often taller: side inputs stand next to their operator, and what follows
// moves down past them. `free` has each column's first free row.
function stack(cell, column, row, free) {
  const spanned = Array.from({ length: Math.max(cell.inputs.length, 1) }, (_, at) => column + at);
  row = most([row, ...spanned.map((at) => free[at] ?? 0)]);
  Object.assign(cell, { column, row });
  spanned.forEach((at) => (free[at] = row + 1));
  for (const [at, input] of [...cell.inputs.entries()].reverse()) {
    const isBeside = at > 0 && at === cell.inputs.length - 1 && !input.isLink;
    if (isBeside) free[column + at] = row;
    stack(input, column + at, isBeside ? row : row + 1, free);
  }
}

// All cells from the top, each with its place.
function layOut(root) {
  const [edge, free] = [pack(root), []];
  stack(root, 0, 0, free);
  if (most(edge) < MOST_COLUMNS && edge.length < most(free)) spreadOut(root, 0, 0);
  const placed = [root];
  for (const cell of placed) {
    [cell.x, cell.y] = [MARGIN.x + cell.column * CELL.width, MARGIN.y + cell.row * CELL.height];
    cell.inputs.forEach((input) => placed.push(Object.assign(input, { parent: cell })));
  }
  return placed;
}

// From the middle of a cell up to the middle of its parent.
function wire({ x, y, parent }) {
  const [from, middle] = [`M${x + BOX.spine} ${y + BOX.height / 2}`, parent.y + BOX.height / 2];
  if (x === parent.x) return `${from}V${middle}`;
  if (y === parent.y) return `${from}H${parent.x + BOX.width / 2}`;
  return `${from}V${middle + 16}q0 -16 -16 -16H${parent.x + BOX.width / 2}`;
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;

function clipped(text, width) {
  if (ruler.measureText(text).width <= width) return text;
  const kept = [...text].slice(0, 60);
  while (ruler.measureText(`${kept.join("")}…`).width > width) kept.pop();
  return `${kept.join("")}…`;
}

// Where the input that a join builds its table from enters it.
function socket({ x, parent }) {
  const [dx, dy] = x === parent.x ? [BOX.spine, BOX.height] : [BOX.width, BOX.height / 2];
  return svg("circle", { class: "socket", cx: parent.x + dx, cy: parent.y + dy, r: 3.5 });
}

// From a shared WITH query to one of its further scans.
function multicast(from, to) {
  const [x, y] = [from.x + BOX.width, from.y + BOX.height / 2];
  const [toX, toY] = [to.x + BOX.spine, to.y + BOX.height];
  const d = `M${x} ${y}C${x + 90} ${y} ${toX} ${toY + 90} ${toX} ${toY}`;
  return svg("path", { class: "multicast", d, style: tint(from.fragment) });
}

function ground(fragment, members) {
  const { width, height, padding } = BOX;
  const [top] = members;
  const label = `Fragment ${fragment} · ${facts.sites[fragment].replace("the ", "")}`;
  const patch = ({ x, y }, above) =>
    svg("rect", {
      x: x - padding,
      y: y - padding - above,
      width: width + 2 * padding,
      height: height + 2 * padding + above,
      rx: 11,
    });
  const joined = members.filter((cell) => cell.parent?.fragment === fragment && !cell.parent.isLink);
  const bridge = (cell) =>
    cell.x === cell.parent.x ? patch(cell, cell.y - cell.parent.y) : svg("path", { d: wire(cell) });
  return svg(
    "g",
    { class: "ground", style: tint(fragment) },
    patch(top, 14),
    joined.map((cell) => [patch(cell, 0), bridge(cell)]),
    svg("text", { x: top.x + width, y: top.y - 7 }, label),
  );
}

function flag(operator) {
  if (operator.spilled > 0) return "spilled";
  if (isSkewed(operator)) return `skew ${operator.skew.toFixed(1)}×`;
  return operator.miss && missText(operator.miss);
}

function rowsText({ rows, estimate }) {
  const counted = (count) => `${short(count)} ${Math.round(count) === 1 ? "row" : "rows"}`;
  if (rows === undefined) return `est. ${counted(estimate.rows)}`;
  return `${counted(rows)} · est. ${short(estimate.rows)}`;
}

function box(cell, mostWork) {
  const { width, height } = BOX;
  const { operator } = cell;
  const group = svg("g", { class: "box", transform: `translate(${cell.x} ${cell.y})` });
  group.append(svg("rect", { class: "frame", width, height, rx: 6 }));
  if (!operator) return fill(group, {}, [svg("text", { class: "name", x: 10, y: 26 }, "Result")]);
  const heat = operator.pipeline && mostWork > 0 ? operator.pipeline.work / mostWork : 0;
  fill(group, {}, [
    svg("title", {}, [operator.title, ...operator.details].join("\n")),
    svg("rect", { class: "heat", x: 5, y: height - 4, width: heat * (width - 10), height: 3, rx: 1.5 }),
    svg("text", { class: "name", x: 10, y: 17 }, clipped(shortName(operator), width - 42)),
    svg("text", { class: "id", x: width - 8, y: 16 }, operator.id),
    svg("text", { class: "figures", x: 10, y: 32 }, rowsText(operator)),
    svg("text", { class: "flag", x: width - 8, y: 32 }, flag(operator)),
  ]);
  return selectable(group, operator);
}

function link(cell, mostBytes) {
  const { operator, inputs } = cell;
  const share = operator && mostBytes > 0 ? weight(operator) / mostBytes : 0;
  const ribbon = svg("path", {
    class: "ribbon",
    d: wire(inputs[0]) + (cell.parent.isLink ? "" : wire(cell)),
    style: `${tint(inputs[0].fragment ?? 0)}; stroke-width: ${3 + 27 * Math.sqrt(share)}`,
  });
  const line = (kind, y, ...parts) =>
    svg("text", { class: kind, x: cell.x + BOX.spine + 22, y: cell.y + y }, parts);
  if (!operator) return [ribbon, line("name", 18, "MULTICAST")];
  const name = shortName(operator);
  const label = svg(
    "g",
    { class: "link" },
    svg("title", {}, [operator.title, ...operator.details].join("\n")),
    line("name", 10, `${name} ${facts.isAnalyzed ? "" : "~"}${size(weight(operator))} `, svg("tspan", { class: "id" }, operator.id)),
    line("figures", 24, rowsText(operator), " ", svg("tspan", { class: "flag" }, flag(operator))),
  );
  return [ribbon, selectable(label, operator)];
}

function graph() {
  const root = { fragment: 0, inputs: operators.slice(0, 1).map(cells) };
  const placed = layOut(root);
  const boxes = placed.filter((cell) => !cell.isLink);
  const mostBytes = most(operators.filter((it) => it.isExchange).map(weight));
  const mostWork = most(pipelines.map((pipeline) => pipeline.work));
  const links = placed.filter((cell) => cell.isLink).map((cell) => link(cell, mostBytes));
  const wires = boxes.filter((cell) => cell.parent && !cell.parent.isLink);
  const fragments = grouped(boxes, (cell) => cell.fragment);
  const sharers = boxes.filter((it) => fragments.has(it.operator?.source) && it.inputs.length === 0);
  const width = most(placed.map((cell) => cell.x)) + CELL.width;
  const height = most(placed.map((cell) => cell.y)) + CELL.height;
  const drawing = svg(
    "svg",
    { id: "graph", viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "The plan" },
    [...fragments].map(([id, members]) => ground(id, members)),
    sharers.map((cell) => multicast(fragments.get(cell.operator.source)[0], cell)),
    wires.map((cell) => svg("path", { class: "wire", d: wire(cell) })),
    links.map(([ribbon]) => ribbon),
    links.map(([, label]) => label),
    boxes.map((cell) => box(cell, mostWork)),
    placed.filter((cell) => cell.isBuilt).map(socket),
  );
  return zoomable(drawing, width);
}

// At first it shrinks to fit, but only as far as its text stays readable.
function zoomable(drawing, width) {
  const drag = (event) => event.buttons === 1 && pane.scrollBy(-event.movementX, -event.movementY);
  const pane = html("div", { class: "pane", mousemove: drag }, drawing);
  let scale = 1;
  const zoom = (to) => drawing.setAttribute("width", width * (scale = Math.min(to, 2)));
  const fitting = () => Math.min(1, (pane.clientWidth - 2) / width);
  addEventListener("load", () => zoom(Math.max(fitting(), 0.7)));
  const button = (label, to) => html("button", { click: () => zoom(to()) }, label);
  const buttons = [button("−", () => scale / 1.25), button("+", () => scale * 1.25), button("Fit", fitting)];
  return { pane, buttons };
}
