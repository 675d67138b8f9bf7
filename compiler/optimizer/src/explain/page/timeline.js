
// When each pipeline ran on each node, and the code that it ran.

function ticks(end) {
  const unit = 10 ** Math.floor(Math.log10(end / 8));
  const step = [1, 2, 5, 10].map((it) => it * unit).find((it) => end / it <= 8);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
}

function phasesText({ phases: [waiting, compiling, running], blocked }) {
  const parts = [
    waiting > 0 && `waited ${duration(waiting)} for join filters`,
    `compiled in ${duration(compiling)}`,
    `ran for ${duration(running)}`,
    blocked > 0 && `blocked for ${duration(Math.min(blocked, running))} of that`,
  ];
  return parts.filter(Boolean).join(", ");
}

function lane(pipeline, run, end) {
  const [waiting, compiling, running] = run.phases;
  const part = (kind, ms, ...children) =>
    html("i", { class: kind, style: `width: ${percent(ms, end)}` }, children);
  const row = html(
    "div",
    { class: "lane", style: tint(pipeline.fragment), title: `${pipeline.title}\n${phasesText(run)}` },
    html("span", { class: "label" }, html("b", {}, pipeline.name), pipeline.title),
    html(
      "span",
      { class: "track" },
      part("idle", run.start),
      part("waiting", waiting),
      part("compiling", compiling),
      part("running", running, html("i", { style: `height: ${percent(run.work, running)}` })),
    ),
    html("span", { class: "number" }, duration(run.work)),
  );
  return selectable(row, pipeline);
}

function timeline() {
  const end = Math.max(most(facts.traces.map((run) => run.start + sum(run.phases))), 0.01);
  const marks = ticks(end);
  const runs = pipelines.flatMap((pipeline) => pipeline.runs.map((run) => ({ pipeline, run })));
  // In the order in which they ended, which is much the order in which rows flow.
  const ended = ({ pipeline }) => most(pipeline.runs.map((run) => run.start + sum(run.phases)));
  runs.sort((a, b) => ended(a) - ended(b));
  const nodes = [...grouped(runs, ({ run }) => run.node)].sort(([a], [b]) => a - b);
  const mark = (ms) => html("span", { style: `left: ${percent(ms, end)}` }, duration(ms));
  const node = ([number, own]) =>
    html(
      "details",
      { open: "" },
      html(
        "summary",
        { class: "lane axis" },
        html("span", { class: "label" }, nodeName(number)),
        html("span", { class: "track" }, marks.map(mark)),
        html("span", { class: "number" }, "working"),
      ),
      own.map(({ pipeline, run }) => lane(pipeline, run, end)),
    );
  return html("div", { id: "timeline", style: `--step: ${percent(marks[1], end)}` }, nodes.map(node));
}

function listing(pipeline) {
  const { code, node } = pipeline.compiled;
  const text = (heading, body) => html("div", {}, html("h4", {}, heading), html("pre", {}, body));
  const kernel = ({ clif, assembly }, number) =>
    html(
      "div",
      { class: "kernel" },
      text(`Kernel ${number} in Cranelift's IR`, clif),
      text(`Kernel ${number} as instructions on ${nodeName(node)}`, assembly),
    );
  pipeline.listing = html(
    "details",
    { style: tint(pipeline.fragment) },
    html("summary", {}, html("b", {}, pipeline.name), pipeline.title),
    html("p", {}, "Steps: ", code.steps.filter((step) => step !== "count").join(" → ")),
    html("p", {}, "Stages: ", code.stages.join(" → ")),
    code.kernels.map(kernel),
  );
  return pipeline.listing;
}
