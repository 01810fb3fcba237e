// The report of one profile. Its figures and sentences come from the record.
"use strict";

// What the parts of a report share. Colour tells directions apart if there are several, or types.
function reportContext(record) {
  const layers = record.layers ?? [];
  const directions = [...new Set(layers.map((layer) => layer.direction))];
  const byDirection = directions.length > 1;
  const kinds =
    byDirection ? directions : [...new Set((record.types ?? []).map((sum) => sum.type))];
  const ranks = new Map(kinds.map((kind, rank) => [kind, rank]));
  const context = {
    layers, byDirection, kinds, tensors: record.tensors, ceilings: record.machine?.ceilings,
    byIndex: new Map(layers.map((layer) => [layer.index, layer])),
    colour: (layer) => seriesColour(ranks.get(byDirection ? layer.direction : layer.type) ?? 7),
    open: (layer) => openLayer(layer, context),
    link: (layer) =>
      h("button.link.clip", { title: layer.name, onclick: () => context.open(layer) }, layer.name),
  };
  return context;
}

const boundOf = (layer) => layer.memory_level ?? layer.bound;
const timeOf = (layers) => layers.reduce((sum, layer) => sum + (layer.time_ms ?? 0), 0);

function openLayer(layer, { byIndex, link }) {
  const given = (value, text) => isGiven(value) && text;
  const atRate = (amount, rate, unit) =>
    joined([amount, rate && `${format.figure(rate)} ${unit}`], " at ");
  document.querySelector("dialog")?.remove();
  const dialog = h("dialog", {
    "aria-label": layer.name, onclick: (event) => event.target === dialog && dialog.close(),
  }, h("div",
    h("header", h("h2", layer.name), h("button", { onclick: () => dialog.close() }, "Close")),
    factList([
      ["Row", joined([String(layer.index), layer.type, layer.direction])],
      ["Source layers", layer.source_layers?.join(", ")],
      ["Reads", layer.inputs?.map((index) => h("div", link(byIndex.get(index))))],
      ["Output", format.shapes(layer.shapes)],
      ["Kernel", layer.kernel],
      ["On the device", layer.device_kernels?.map((kernel) =>
        h("div", joined([kernel.name, format.time(kernel.time_ms)], " · ")))],
      ["Time", joined([format.time(layer.time_ms), format.spread(layer.uncertainty)], " ")],
      ["Share", format.percent(layer.share)],
      ["Range", joined([format.time(layer.min_ms), format.time(layer.max_ms)], " to ")],
      ["Expected", format.time(layer.expected_ms)],
      ["Repetitions", format.whole(layer.repetitions)],
      ["FLOPs", atRate(format.count(layer.flops), layer.gflops_per_second, "GFLOP/s")],
      ["Traffic", atRate(format.bytes(layer.traffic_bytes), layer.gigabytes_per_second, "GB/s")],
      ["Floor", given(layer.floor_ms, `${format.time(layer.floor_ms)}, set by ${boundOf(layer)}`)],
      ["Allocated", format.bytes(layer.allocated_bytes)],
      ["Scratch", format.bytes(layer.scratch_bytes)],
      ["Weights", format.bytes(layer.weight_bytes)],
      ["Error", given(layer.error, `${format.figure(100 * layer.error)}% against float32`)],
    ])));
  document.body.append(dialog);
  dialog.showModal();
}

function reportTiles({ total = {}, settings = {}, machine = {}, model = {} }, { layers }) {
  const ms = total.time_ms || total.layers_ms;
  const backward = timeOf(layers.filter((layer) => layer.direction === "backward"));
  const peak = machine.ceilings?.gflops_per_second;
  return h("div.tiles",
    ms > 0 && tile(total.time_ms ? "Time of a run" : "Sum of the rows", format.time(ms),
      joined([format.spread(total.uncertainty), format.plural(total.repetitions, "run")],
        " over ")),
    tile("Inputs a second", format.figure(1e3 * settings.batch / total.time_ms),
      `at batch size ${settings.batch}`),
    total.flops > 0 && tile("Nominal GFLOP/s", format.figure(total.flops / ms / 1e6),
      joined([`${format.count(total.flops)}FLOP`, peak && `peak ${format.figure(peak)}`])),
    tile("Activations and scratch", format.bytes(total.planned_bytes),
      model.parameters && `beside ${format.count(model.parameters)} parameters`),
    backward > 0 && tile("Backward", format.time(backward),
      `${format.percent(backward / total.layers_ms)} of the rows' time`),
    !total.planned_bytes && tile("Rows", format.whole(layers.length)));
}

// Turns the names of these layers into links, where the text has them in this order.
function withLinks(text, [layer, ...others], link) {
  if (!layer) return text;
  const start = layer.name ? text.indexOf(` ${layer.name}`) + 1 : 0;
  if (start === 0) return withLinks(text, others, link);
  const rest = text.slice(start + layer.name.length);
  return [text.slice(0, start), link(layer), withLinks(rest, others, link)];
}

function findingList(findings, { byIndex, link }) {
  return findings?.length > 0 && card("Findings", null, h("ul.findings", findings.map((finding) =>
    h("li",
      h("div.label", finding.kind.replace("-", " "),
        finding.gain_ms > 0 && h("b", `up to −${format.time(finding.gain_ms)}`)),
      h("p", withLinks(finding.text, finding.rows.slice(0, 3).map((row) => byIndex.get(row)),
        link))))));
}

function typeBars(record, { layers, colour }) {
  const types = [...groupBy(layers, (layer) => layer.type ?? "")]
    .map(([type, rows]) => ({ type, rows, ms: timeOf(rows) })).sort((a, b) => b.ms - a.ms);
  if (!types.some(({ type }) => type)) return null;
  const segment = ([direction, rows]) => h("span", {
    title: `${direction}: ${format.time(timeOf(rows))}`,
    style: `width:${100 * timeOf(rows) / types[0].ms}%;background:var(${colour(rows[0])})`,
  });
  return h("ul.types", { tabindex: 0 }, types.map(({ type, rows, ms }) => h("li",
    h("span.clip", type || "Unknown", h("small", ` ×${rows.length}`)),
    h("span.numeric", format.time(ms), h("small", format.percent(ms / record.total.layers_ms))),
    h("span.meter", [...groupBy(rows, (layer) => layer.direction)].map(segment)))));
}

function layerTable({ record, csv }, { layers, byDirection, colour, link }) {
  const field = (name) => (layer) => layer[name];
  const topShare = largest(layers, field("share"));
  const name = (text, layer) => h("span.name", link(layer), layer.source_layers?.length > 1 &&
    h("small", { title: layer.source_layers.join(", ") }, `+${layer.source_layers.length - 1}`));
  const [header, ...lines] = csv.split("\n");
  const lineOf = new Map(layers.map((layer, position) => [layer, lines[position]]));
  return explorer({
    label: "layers", rows: layers, sortBy: "Time",
    columns: [
      numberColumn("#", field("index"), (index) => h("small", index)),
      textColumn("Layer", field("name"), name),
      numberColumn("Time", field("time_ms"), (ms) => h("b", format.time(ms))),
      numberColumn("Share", field("share"), (share, layer) =>
        [format.percent(share), meter(share / topShare, `var(${colour(layer)})`)]),
      textColumn("Type", field("type")),
      byDirection && textColumn("Direction", field("direction")),
      textColumn("Output", (layer) => format.shapes(layer.shapes),
        (text) => h("span.clip.short", { title: text }, text)),
      numberColumn("GFLOP/s", (layer) => layer.gflops_per_second || null, format.figure),
      numberColumn("Of ceiling", field("ceiling_share"), format.percent),
      textColumn("Bound", boundOf),
      textColumn("Kernel", field("kernel")),
      numberColumn("Min", field("min_ms"), format.time),
      numberColumn("Expected", field("expected_ms"), format.time),
      numberColumn("Max", field("max_ms"), format.time),
      numberColumn("Repetitions", field("repetitions"), format.whole),
      numberColumn("FLOPs", (layer) => layer.flops || null, format.count),
      numberColumn("GB/s", field("gigabytes_per_second"), format.figure),
      numberColumn("Allocated", (layer) => layer.allocated_bytes || null, format.bytes),
      numberColumn("Weights", (layer) => layer.weight_bytes || null, format.bytes),
      numberColumn("Error", field("error"), (error) => error.toExponential(1)),
    ],
    words: (layer) => [layer.name, layer.type, layer.kernel, layer.direction,
      layer.source_layers?.join(" ")],
    summary: (found) => timeOf(found) > 0 && format.time(timeOf(found)),
    save: (found) => download(`${record.model?.name ?? "profile"}.csv`, "text/csv",
      [header, ...found.map((layer) => lineOf.get(layer)), ""].join("\n")),
  });
}

function reportHeading({ model = {}, engine = {}, machine = {}, settings = {}, date }, actions) {
  return heading(model.name ?? "Profile", [
    joined([engine.name, engine.version], " "), machine.processor, settings.precision,
    format.plural(settings.threads, "thread"),
    format.shapes(model.inputs?.map((input) => input.shape ?? [])), format.date(date),
  ], actions);
}

// The cards below a report's heading. Those that the record has no figures for are left out.
function reportBody(data) {
  const { record, facts } = data;
  const context = reportContext(record);
  const { layers, kinds } = context;
  const optional = (title, note, content) => content && card(title, note, content);
  const key = () => legend(kinds.slice(0, 8).map((kind, rank) =>
    [rank === 7 && kinds.length > 8 ? "Others" : kind ?? "Unknown", seriesColour(rank)]));
  const timed = timeOf(layers) > 0;
  return [
    reportTiles(record, context),
    notices(facts.filter((fact) => fact.warning).map((fact) => fact.text), "warning"),
    notices(record.notes),
    findingList(record.findings, context),
    timed && card("Time by layer", null, timeChart(context), key()),
    timed && h("div.row",
      optional("Time by type", null, typeBars(record, context)),
      optional("Roofline", "Operations that really ran. A larger dot takes longer.",
        roofline(context))),
    layers.length > 0 && card("Layers", null, layerTable(data, context)),
    h("div.row",
      optional("Memory over the run", null, memoryChart(context)),
      optional("Tensor lifetimes", "Each at its place in memory. Gaps are scratch, or free.",
        lifetimeChart(context))),
    optional("Network", "Left to right, line by line. A stronger colour takes longer.",
      networkGraph(context)),
    card("Set-up", null,
      factList(facts.filter((fact) => !fact.warning).map((fact) => [fact.label, fact.text]))),
  ];
}

views.report = (data) => {
  const save = () => download(`${data.record.model?.name ?? "profile"}.json`, "application/json",
    JSON.stringify(data.record, null, 2));
  const button = h("button", { onclick: save }, "Download JSON");
  showPage([reportHeading(data.record, button), reportBody(data)],
    (main) => sectionLinks(main, {
      Findings: "Findings", Time: "Time by layer", Layers: "Layers", Memory: "Memory over the run",
      Network: "Network", "Set-up": "Set-up",
    }));
};
