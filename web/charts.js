// Chart.js in the page's colours, and the charts of one profile.
"use strict";

const pageStyle = getComputedStyle(document.documentElement);
const colourOf = (name) => pageStyle.getPropertyValue(name).trim();
const seriesColour = (index) => `--series-${Math.min(index, 7)}`;  // the last is for all the rest

// `configure` gives Chart.js its configuration, again for each change of theme. `choose` takes the
// data point that was clicked.
function chart(description, configure, choose) {
  const canvas = h("canvas", { role: "img", "aria-label": description });
  let drawn;
  function draw() {
    Object.assign(Chart.defaults, {
      animation: false, maintainAspectRatio: false, locale: "en",
      color: colourOf("--muted"), borderColor: colourOf("--grid"),
    });
    Chart.defaults.font.family = colourOf("--font");
    Chart.defaults.plugins.legend.display = false;
    Object.assign(Chart.defaults.plugins.tooltip, { padding: 10, displayColors: false });
    const configuration = configure();
    configuration.options.onClick = (event, [hit]) =>
      hit && choose?.(drawn.data.datasets[hit.datasetIndex].data[hit.index]);
    drawn?.destroy();
    drawn = new Chart(canvas, configuration);
  }
  queueMicrotask(draw);  // once the canvas is in the page
  document.addEventListener("themechange", draw);
  return h("div.chart", canvas);
}

// Takes [label, colour] pairs.
function legend(entries) {
  return h("ul.legend", entries.map(([label, colour]) =>
    h("li", h("i", { style: `background:var(${colour})` }), label)));
}

// A point's tooltip is the lines of its `tip`, the first as a title.
const tips = {
  tooltip: {
    filter: (item, position) => position === 0 && item.raw.tip,
    callbacks: {
      title: ([item]) => item && visible(shorten(item.raw.tip[0] ?? "", 48)),
      label: (item) => item.raw.tip.slice(1).filter(Boolean).map(visible),
    },
  },
};

const nearestRow = { mode: "nearest", axis: "x", intersect: false };

function axis(title, text, more = {}) {
  return {
    type: "linear", title: { display: Boolean(title), text: title }, grid: { drawBorder: false },
    ticks: { callback: text, maxTicksLimit: 7, maxRotation: 0, includeBounds: false },
    ...more,
  };
}

function rowAxis(layers) {
  const text = (value) => (Number.isInteger(value) ? value : null);
  return axis("Row, in running order", text, {
    min: -0.5, max: largest(layers, (layer) => layer.index) + 0.5, offset: false,
    grid: { display: false },
  });
}

function timeChart({ layers, colour, open }) {
  const data = layers.map((layer) => ({
    x: layer.index, y: layer.time_ms ?? 0, layer,
    tip: [layer.name, joined([layer.type, layer.direction]),
      joined([format.time(layer.time_ms), format.percent(layer.share)], " · ")],
  }));
  return chart("Time of each layer, in running order", () => ({
    type: "bar",
    data: { datasets: [{
      data, backgroundColor: layers.map((layer) => colourOf(colour(layer))), borderRadius: 2,
      categoryPercentage: 1, barPercentage: layers.length > 400 ? 1 : 0.8, maxBarThickness: 48,
    }] },
    options: {
      interaction: nearestRow, plugins: tips,
      scales: { x: rowAxis(layers), y: axis("", format.timeTick) },
    },
  }), (point) => open(point.layer));
}

function decadeAxis(title, values, tick = format.count) {
  const exponents = values.map(Math.log10).sort((a, b) => a - b);
  const text = (value) => (Math.log10(value) % 1 === 0 ? tick(value) : null);
  const [min, max] = [10 ** Math.floor(exponents[0] - 0.05), 10 ** (exponents.at(-1) + 0.25)];
  return { ...axis(title, text, { type: "logarithmic", min, max }), ticks: { callback: text } };
}

// Draws the operations that really ran, so that Winograd's layers lie under the roof too.
function roofline({ layers, ceilings, colour, open }) {
  const slowest = largest(layers, (layer) => layer.time_ms);
  const points = layers.map((layer) => ({
    x: layer.flops / (layer.gain ?? 1) / layer.traffic_bytes,
    y: layer.gflops_per_second / (layer.gain ?? 1),
    r: 2.5 + 7 * Math.sqrt(layer.time_ms / slowest), layer,
    tip: [layer.name, format.time(layer.time_ms),
      layer.ceiling_share && `${format.percent(layer.ceiling_share)} of its ceiling`],
  })).filter(({ x, y }) => x > 0 && y > 0 && Number.isFinite(x * y));
  const peak = ceilings?.gflops_per_second;
  if (points.length === 0 || !(peak > 0)) return null;

  const levels = (ceilings.levels ?? []).filter((level) => level.gigabytes_per_second > 0);
  const ridge = (level) => peak / level.gigabytes_per_second;
  const x =
    decadeAxis("FLOPs for each byte moved", [...points.map((p) => p.x), ...levels.map(ridge)]);
  const y = decadeAxis("GFLOP/s", [...points.map((p) => p.y), peak]);
  const roof = (level) => ({
    type: "line", borderColor: colourOf("--muted"), borderWidth: 1.25, pointRadius: 0,
    pointHitRadius: 0, pointHoverRadius: 0, borderDash: level === levels.at(-1) ? [] : [3, 4],
    data: [{ x: x.min, y: x.min * level.gigabytes_per_second }, { x: ridge(level), y: peak },
      { x: x.max, y: peak }],
  });
  const names = { id: "names", afterDatasetsDraw: (drawn) => nameRoofs(drawn, levels, peak) };
  return chart("Each layer's speed against the machine's limits", () => ({
    type: "bubble",
    data: { datasets: [{
      data: points, backgroundColor: points.map((p) => `${colourOf(colour(p.layer))}a0`),
      borderColor: colourOf("--surface"),
    }, ...levels.map(roof)] },
    options: { plugins: tips, scales: { x, y } },
    plugins: [names],
  }), (point) => point.layer && open(point.layer));
}

function nameRoofs({ ctx, scales: { x, y } }, levels, peak) {
  const write = (text, [left, top], angle, align) => {
    ctx.save();
    Object.assign(ctx, {
      fillStyle: colourOf("--muted"), font: `10px ${colourOf("--font")}`, textAlign: align,
    });
    ctx.translate(left, top);
    ctx.rotate(angle);
    ctx.fillText(visible(text), align === "left" ? 8 : -4, -4);
    ctx.restore();
  };
  const at = (intensity, speed) => [x.getPixelForValue(intensity), y.getPixelForValue(speed)];
  write(`${format.figure(peak)} GFLOP/s`, at(x.max, peak), 0, "right");
  for (const { name, gigabytes_per_second: rate } of levels) {
    const start = Math.max(x.min, y.min / rate);
    const [from, to] = [at(start, start * rate), at(peak / rate, peak)];
    write(name, from, Math.atan2(to[1] - from[1], to[0] - from[0]), "left");
  }
}

function memoryChart({ layers, open }) {
  const series = [
    ["During the row", "peak_bytes", "--series-0"],
    ["Still needed after it", "in_use_bytes", "--series-1"],
    ["Allocated by it", "allocated_bytes", "--series-2"],
  ].filter(([, field]) => layers.some((layer) => layer[field] > 0)).slice(0, 2);
  if (series.length === 0) return null;
  const tip = (layer) =>
    [layer.name, ...series.map(([label, field]) => `${label}: ${format.bytes(layer[field] ?? 0)}`)];
  const dataset = ([, field, colour]) => ({
    data: layers.map((layer) => ({ x: layer.index, y: layer[field], layer, tip: tip(layer) })),
    stepped: "middle", fill: "origin", borderWidth: 1.5, pointRadius: 0, spanGaps: true,
    borderColor: colourOf(colour), backgroundColor: `${colourOf(colour)}22`,
  });
  return [
    chart("Memory in use at each layer", () => ({
      type: "line",
      data: { datasets: series.map(dataset) },
      options: {
        interaction: nearestRow, plugins: tips,
        scales: { x: rowAxis(layers), y: axis("", format.bytes, { min: 0 }) },
      },
    }), (point) => open(point.layer)),
    legend(series.map(([label, , colour]) => [label, colour])),
  ];
}

// Each tensor is a box: as wide as it lives, as tall as it is large, at its place in the arena.
function lifetimeChart({ layers, tensors, byIndex, colour, open }) {
  if (!tensors?.length) return null;
  let top = largest(tensors, (tensor) => isGiven(tensor.offset) ? tensor.offset + tensor.bytes : 0);
  const boxes = tensors.map((tensor) => {
    const bottom = tensor.offset ?? (top += tensor.bytes) - tensor.bytes;
    return {
      x: (tensor.first_row + tensor.last_row) / 2, y: bottom + tensor.bytes / 2, bottom, tensor,
      layer: byIndex.get(tensor.first_row),
      tip: [tensor.name, format.bytes(tensor.bytes),
        `rows ${tensor.first_row} to ${tensor.last_row}`],
    };
  });
  function drawBoxes({ ctx, scales: { x, y } }) {
    for (const { tensor, bottom, layer } of boxes) {
      const [left, right] = [tensor.first_row - 0.5, tensor.last_row + 0.5]
        .map((row) => x.getPixelForValue(row));
      const [upper, lower] = [bottom + tensor.bytes, bottom].map((at) => y.getPixelForValue(at));
      ctx.fillStyle = `${colourOf(colour(layer))}c0`;
      ctx.fillRect(left, upper, Math.max(1, right - left - 1), Math.max(1, lower - upper - 1));
    }
  }
  return chart("When each tensor lives, and where in memory", () => ({
    type: "scatter",
    data: { datasets: [{ data: boxes, pointRadius: 0, backgroundColor: colourOf("--text") }] },
    options: {
      interaction: { mode: "nearest", intersect: false }, plugins: tips,
      scales: { x: rowAxis(layers), y: axis("", format.bytes, { min: 0, suggestedMax: top }) },
    },
    plugins: [{ id: "boxes", beforeDatasetsDraw: drawBoxes }],
  }), (point) => open(point.layer));
}
