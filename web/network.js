// The network as a graph that reads like text: left to right, wrapping at the edge of the page.
"use strict";

// Gives each layer a column after those of its inputs, and a lane that it keeps until its last
// reader, so that no edge passes through a node.
function placeNodes(layers) {
  const nodes = new Map();
  for (const layer of layers) {
    const inputs = (layer.inputs ?? []).map((index) => nodes.get(index)).filter(Boolean);
    const node = { layer, inputs, readers: [], column: largest(inputs, (n) => n.column + 1) };
    for (const input of inputs) input.readers.push(node);
    nodes.set(layer.index, node);
  }
  const all = [...nodes.values()];
  for (const node of all.filter((n) => n.inputs.length === 0 && n.readers.length > 0)) {
    node.column = node.readers.reduce((first, n) => Math.min(first, n.column), Infinity) - 1;
  }
  const freeFrom = [];  // for each lane, a column
  for (const node of [...all].sort((a, b) => a.column - b.column)) {
    const isFree = (lane) => (freeFrom[lane] ?? 0) <= node.column;
    node.lane = node.inputs.map((n) => n.lane).filter(isFree).sort((a, b) => a - b)[0] ?? 0;
    while (!isFree(node.lane)) node.lane++;
    node.end = Math.max(node.column + 1, largest(node.readers, (n) => n.column));
    freeFrom[node.lane] = node.end;
  }
  return all;
}

const NODE = { height: 34, lane: 42, gap: 26, margin: 14, between: 18, least: 118 };

// Where columns and lanes lie in a picture of this width.
function wrapColumns(nodes, width) {
  const across = Math.max(2, Math.floor(width / NODE.least));
  const pitch = (width - 2 * NODE.margin + NODE.gap) / across;
  const lineOf = (column) => Math.floor(column / across);
  const lanes = [];
  for (const node of nodes) {
    const last = lineOf(node.readers.length > 0 ? node.end : node.column);
    for (let line = lineOf(node.column); line <= last; line++) {
      lanes[line] = Math.max(lanes[line] ?? 0, node.lane + 1);
    }
  }
  const tops = [0];
  for (const count of lanes) tops.push(tops.at(-1) + (count ?? 0) * NODE.lane + NODE.between);
  return {
    width, lineOf, tops, nodeWidth: pitch - NODE.gap, height: tops.at(-1) - NODE.between,
    x: (column) => NODE.margin + (column % across) * pitch,
    y: (line, lane) => tops[line] + (lane + 0.5) * NODE.lane,
  };
}

function edgePath(from, to, grid) {
  let [line, x] = [grid.lineOf(from.column), grid.x(from.column) + grid.nodeWidth];
  let path = "";
  for (; line < grid.lineOf(to.column); line++, x = 0) {
    path += `M${x} ${grid.y(line, from.lane)}H${grid.width}`;
  }
  const [end, start, finish] = [grid.x(to.column), grid.y(line, from.lane), grid.y(line, to.lane)];
  const bend = Math.max(x, end - NODE.gap);
  const middle = (bend + end) / 2;
  return `${path}M${x} ${start}H${bend}C${middle} ${start} ${middle} ${finish} ${end} ${finish}`;
}

function drawNode({ layer, column, lane }, grid, slowest, open) {
  const heat = slowest > 0 ? (layer.time_ms ?? 0) / slowest : 0;
  const top = grid.y(grid.lineOf(column), lane) - NODE.height / 2;
  const time = format.time(layer.time_ms);
  return h("g.node", {
    transform: `translate(${grid.x(column)} ${top})`, tabindex: -1, role: "button",
    style: `--heat:${Math.round(100 * heat)}%`, onclick: () => open(layer),
  },
  h("title", joined([layer.name, layer.type, time], " · ")),
  h("rect", { width: grid.nodeWidth, height: NODE.height, rx: 6 }),
  h("text", { x: 7, y: 14 }, shorten(layer.name, Math.floor((grid.nodeWidth - 10) / 5.8))),
  h("text.time", { x: 7, y: 27 }, time));
}

// The graph is one stop for Tab, and the arrow keys walk it in running order.
function walkNodes(event) {
  const node = event.target;
  if (event.key === "Enter" || event.key === " ") node.dispatchEvent(new Event("click"));
  else if (event.key === "ArrowRight") node.nextElementSibling?.focus();
  else if (event.key === "ArrowLeft") node.previousElementSibling?.focus();
  else return;
  event.preventDefault();
}

function drawNetwork(nodes, width, slowest, open) {
  const grid = wrapColumns(nodes, width);
  const edges = nodes.flatMap((node) => node.inputs.map((input) => edgePath(input, node, grid)));
  const drawn = nodes.map((node) => drawNode(node, grid, slowest, open));
  drawn[0].tabIndex = 0;
  const breaks = grid.tops.slice(1, -1).map((top) => `M0 ${top - NODE.between / 2}H${width}`);
  return h("svg", { width, height: grid.height },
    h("path.breaks", { d: breaks.join("") }), h("path.edges", { d: edges.join("") }),
    h("g", { onkeydown: walkNodes }, drawn));
}

// Each direction is a graph of its own: edges between them would bury both.
function networkGraph({ layers, open }) {
  if (!layers.some((layer) => layer.inputs?.length)) return null;
  const slowest = largest(layers, (layer) => layer.time_ms);
  const parts = [...groupBy(layers, (layer) => layer.direction)]
    .map(([direction, rows]) => [direction, placeNodes(rows)]);
  const frame = h("div.network");
  let drawnWidth = 0;
  new ResizeObserver(() => {
    if (frame.clientWidth === drawnWidth) return;
    drawnWidth = frame.clientWidth;
    requestAnimationFrame(() => fill(frame, parts.map(([direction, nodes]) =>
      [parts.length > 1 && h("h3", direction), drawNetwork(nodes, drawnWidth, slowest, open)])));
  }).observe(frame);
  return [frame, h("div.ramp", "0", h("i"), format.time(slowest))];
}
