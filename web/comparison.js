// Results side by side. The first is the baseline.
"use strict";

// Only a change beyond the noise gets a colour.
const toneOf = (spent) => (!spent.significant ? "same" : spent.ratio > 1 ? "slower" : "faster");

function ratioText(spent) {
  return isGiven(spent.ratio) && h(`span.ratio.${toneOf(spent)}`,
    `${format.figure(spent.ratio)}×`, h("small", format.spread(spent.uncertainty)));
}

// From the ratio and not the times, since that is per input when the batch sizes differ.
function changeOf(group, position) {
  const change = group.results[0].time_ms * (group.results[position].ratio - 1);
  return Number.isFinite(change) ? change : null;
}

const signedTime = (ms) => (ms > 0 ? "+" : ms < 0 ? "−" : "") + format.time(Math.abs(ms));
const groupName = (group) =>
  group.direction && group.direction !== "forward"
    ? `${group.name} (${group.direction})` : group.name;

function changeBars(layers, position) {
  const size = (group) => Math.abs(changeOf(group, position));
  const groups = layers.filter(size).sort((a, b) => size(b) - size(a)).slice(0, 10);
  const [saved, lost] = [-1, 1].map((sign) => largest(groups, (g) => sign * changeOf(g, position)));
  const zero = 100 * saved / (saved + lost);
  return groups.length > 0 && h("ul.changes", { style: `--zero:${zero}%` }, groups.map((group) => {
    const change = changeOf(group, position);
    const width = 100 * size(group) / (saved + lost);
    return h("li",
      h("span.clip", { title: group.name }, groupName(group)),
      h("span.diverging", h(`span.${toneOf(group.results[position])}`,
        { style: `width:${width}%;margin-left:${change > 0 ? zero : zero - width}%` })),
      h("span.numeric", signedTime(change)));
  }));
}

function scatterChart({ layers, labels }) {
  const series = labels.slice(1).map((label, i) => layers.map((group) => {
    const [baseline, other] = [group.results[0], group.results[i + 1]];
    return {
      x: baseline.time_ms, y: baseline.time_ms * other.ratio,
      tip: [groupName(group), `${labels[0]}: ${format.time(baseline.time_ms)}`,
        `${label}: ${format.time(other.time_ms)}`, `${format.figure(other.ratio)}×`],
    };
  }).filter(({ x, y }) => x > 0 && y > 0));
  const times = series.flat().flatMap(({ x, y }) => [x, y]);
  if (times.length === 0) return null;
  const scale = (title) => decadeAxis(visible(shorten(title, 40)), times, format.timeTick);
  const { min, max } = scale("");
  return [
    chart("Each layer's time against the baseline's", () => ({
      type: "scatter",
      data: { datasets: [
        ...series.map((data, i) => ({
          data, pointRadius: 4, borderWidth: 0, backgroundColor: `${colourOf(seriesColour(i))}b0`,
        })),
        { type: "line", data: [{ x: min, y: min }, { x: max, y: max }], pointRadius: 0,
          borderColor: colourOf("--muted"), borderWidth: 1, borderDash: [3, 4] },
      ] },
      options: { plugins: tips, scales: { x: scale(labels[0]), y: scale("") } },
    })),
    legend(labels.slice(1).map((label, i) => [label, seriesColour(i)])),
  ];
}

function groupTable({ comparison: { layers, labels }, csv }) {
  const titled = (title, label) => (labels.length > 2 ? `${title} ${shorten(label, 16)}` : title);
  const resultColumns = (label, i) => [
    numberColumn(shorten(label, 24), (group) => group.results[i].time_ms, format.time),
    numberColumn(titled("Ratio", label), (group) => group.results[i].ratio,
      (ratio, group) => ratioText(group.results[i])),
    numberColumn(titled("Change", label), (group) => changeOf(group, i), signedTime),
  ];
  const name = (text, group) => h("span.name", { title: group.source_layers?.join(", ") },
    h("span.clip", text),
    group.source_layers?.length > 1 && h("small", `+${group.source_layers.length - 1}`));
  return explorer({
    label: "layers", rows: layers, sortBy: shorten(labels[0], 24),
    columns: [textColumn("Layer", groupName, name), labels.map(resultColumns),
      textColumn("Type", (group) => group.type)].flat(2),
    words: (group) => [group.name, group.type, group.direction, group.source_layers?.join(" ")],
    save: () => download("comparison.csv", "text/csv", csv),
  });
}

// `title(position)` names a result.
function comparisonBody(data, title = (position) => data.comparison.labels[position]) {
  const { labels, total, layers = [], differences = [], notes, regressions } = data.comparison;
  const threshold = data.comparison.fail_above;
  const verdict = (spent) =>
    [ratioText(spent),
      isGiven(spent.ratio) && ` · ${spent.significant ? toneOf(spent) : "not clearly different"}`];
  const scaled =
    differences.some(({ field }) => field === "Batch size") ? ", at its batch size" : "";
  const scatter = scatterChart({ layers, labels });
  return [
    h("div.tiles", total.results.map((spent, i) =>
      tile(title(i), format.time(spent.time_ms) || "No time",
        i === 0 ? "Baseline" : verdict(spent)))),
    notices(regressions, "failure"),
    isGiven(threshold) && !regressions?.length &&
      notice(`No regression beyond ${format.percent(threshold)}.`, "success"),
    notices(notes),
    h("div.row",
      labels.slice(1).map((label, i) => {
        const bars = changeBars(layers, i + 1);
        const note = `${label} against ${labels[0]}${scaled}. Grey is within the noise.`;
        return bars && card("Largest changes", note, bars);
      }),
      scatter && card("Layer against layer", "Below the line is faster than the baseline.",
        scatter)),
    card("What differs in the set-up", differences.length === 0 && "Nothing that the results tell.",
      differences.length > 0 && plainTable("Differences", [
        textColumn("", (row) => row.field, (field) => h("b", field)),
        ...labels.map((label, i) => textColumn(label, (row) => row.values[i] || "not stated",
          (text) => h("span.wrap", text))),
      ], differences)),
    layers.length > 0 && card("Layers", null, groupTable(data)),
  ];
}

views.comparison = (data) => showPage(
  [heading("Comparison", []), comparisonBody(data)],
  (main) => sectionLinks(main, {
    Changes: "Largest changes", "Set-up": "What differs in the set-up", Layers: "Layers",
  }));
