// The hub's pages. Each draws what the API gives for the same address.
"use strict";

const query = new URLSearchParams(location.search);

function showHubPage(...content) {
  const link = (href, label) =>
    h("a", { href, "aria-current": location.pathname === href && "page" }, label);
  showPage(content, () => [link("/", "Results"), link("/ranking", "Ranking")]);
}

function address(path, parameters) {
  const given = [...parameters].filter(([, value]) => value);
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

const rankingAddress = (model) => address("/ranking", [["model", model]]);
const comparisonAddress = (ids) => `/compare?results=${ids.join(",")}`;
const engineOf = (item) => joined([item.engine, item.version], " ");
const hardwareSettingsOf = (item) =>
  joined([item.device, item.precision, format.plural(item.threads, "thread")]);
const settingsOf = (item) =>
  joined([hardwareSettingsOf(item), item.passes !== "forward" && item.passes]);
const clippedLink = (href, text) => h("a.clip", { href, title: text }, text);

const setupColumns = (settings = settingsOf) => [
  textColumn("Engine", engineOf),
  textColumn("Machine", (item) => item.machine),
  textColumn("Settings", settings),
  numberColumn("Batch", (item) => item.batch, format.whole),
];

const historyColumn = textColumn("Engine", (setup) => engineOf(setup) || "Unnamed",
  (text, { id, details }) =>
    [clippedLink(`/history/${id}`, text), h("small.clip", { title: details }, details)]);

const repetitionColumns = [
  numberColumn("Min", (setup) => setup.min_ms, format.time),
  numberColumn("Expected", (setup) => setup.expected_ms, (ms) => h("b", format.time(ms))),
  numberColumn("Max", (setup) => setup.max_ms, format.time),
  numberColumn("Repetitions", (setup) => setup.repetitions, format.whole),
];

// The filters are in the address, so any view can be linked to.
function filterForm(choices, anyModel) {
  const titles = {
    model: "Model", engine: "Engine", machine: "Machine", device: "Device", precision: "Precision",
    batch: "Batch size",
  };
  const apply = (event) => {
    event.preventDefault();
    location.assign(address(location.pathname, new FormData(form)));
  };
  const select = ([name, title]) => {
    const chosen = query.get(name);
    const values = new Set([...choices[name].map(String), chosen].filter(Boolean));
    const control = h("select", { name, "aria-label": title },
      h("option", { value: "" }, name === "model" ? anyModel : "Any"),
      [...values].map((value) => h("option", { value, selected: value === chosen && "" }, value)));
    return labelled(title, control, ["model", "machine"].includes(name) ? "label.wide" : "label");
  };
  const form = h("form.filters", { onsubmit: apply },
    labelled("Search", h("input", {
      type: "search", name: "search", value: query.get("search"), placeholder: "Platform, OS, GPU…",
    }), "label.wide"),
    Object.entries(titles).map(select),
    h("button", "Filter"));
  return form;
}

// Ticks to choose what to compare. They outlast paging and filtering; the first is the baseline.
function selection() {
  const chosen = new Set(sessionStorage.getItem("lamina-chosen")?.split(",").filter(Boolean));
  const compare = h("button.primary", {
    onclick() {
      const target = comparisonAddress([...chosen]);
      clear();
      location.assign(target);
    },
  });
  const reset = h("button", { onclick: clear }, "Clear");
  function update() {
    sessionStorage.setItem("lamina-chosen", [...chosen].join(","));
    fill(compare, chosen.size > 0 ? `Compare ${chosen.size}` : "Tick two to compare");
    compare.disabled = chosen.size < 2;
    reset.hidden = chosen.size === 0;
  }
  function clear() {
    chosen.clear();
    for (const box of document.querySelectorAll("td input")) box.checked = false;
    update();
  }
  const tick = (id) => h("input", {
    type: "checkbox", "aria-label": "Choose for comparison", checked: chosen.has(id) && "",
    onchange(event) {
      chosen[event.target.checked ? "add" : "delete"](id);
      update();
    },
  });
  update();
  return { buttons: [reset, compare], column: textColumn("", (result) => result.id, tick) };
}

function resultTable(results, ticks) {
  return plainTable("Results", [
    ticks.column,
    textColumn("Model", (result) => result.model ?? "Unnamed",
      (model, result) => clippedLink(`/results/${result.id}`, model)),
    numberColumn("Time", (result) => result.time_ms, (ms) => h("b", format.time(ms))),
    ...setupColumns(),
    textColumn("Date", (result) => format.date(result.date)),
    textColumn("", (result) => result.id, (id) => h("a", { href: `/results/${id}.json` }, "Raw")),
  ], results);
}

views.results = (data) => {
  const list = h("section.card", { "aria-label": "Results" });
  function draw({ total, results, next, choices }) {
    const ticks = selection();
    const older = new URLSearchParams(query);
    older.set("after", next);
    const nothing = query.toString() ? "No result fits these filters."
      : ["Nothing is here yet. Drop a profile on this page, or run ",
        h("code", `lamina push profile.json --to ${location.origin}`)];
    fill(list, filterForm(choices, "Any"),
      h("div.tools", h("span.note", format.plural(total, "result")), total > 0 && ticks.buttons),
      results.length > 0 ? resultTable(results, ticks) : h("p.empty", nothing),
      next && h("a.button.more", { href: address("/", older) }, "Older results"));
  }
  const get = async (path) => (await fetch(`/api/v1/${path}`)).json();
  const upload = uploadCard(async () =>
    draw({ ...await get(`results${location.search}`), choices: await get("choices") }));
  const toggle = h("button", { onclick: () => (upload.hidden = !upload.hidden) }, "Upload");
  draw(data);
  showHubPage(heading("Results", [], toggle), upload, list);
};

function rankingTable(setups) {
  const [fastest, slowest] = [setups[0].input_ms, largest(setups, (setup) => setup.input_ms)];
  return plainTable("Ranking", [
    numberColumn("#", (setup) => setup.input_ms && setups.indexOf(setup) + 1, String),
    numberColumn("Each input", (setup) => setup.input_ms, (ms) =>
      h("span.rank", { title: `${format.figure(ms / fastest)} times the best` },
        h("b", format.time(ms)), meter(ms / slowest, "var(--series-0)"))),
    historyColumn, ...setupColumns(hardwareSettingsOf).slice(1), ...repetitionColumns,
  ], setups);
}

views.ranking = ({ setups, choices }) => {
  const models = h("div.actions", choices.model.map((model) =>
    h("a.button.clip", { href: rankingAddress(model) }, model)));
  const tables = [...groupBy(setups ?? [], (setup) => setup.passes)].map(([passes, group]) =>
    card(passes === "forward" ? "Forward" : "Forward and backward",
      "Fastest first. Repeated runs of one set-up share a line.", rankingTable(group)));
  showHubPage(
    heading(setups ? `Ranking for ${query.get("model")}` : "Ranking", []),
    setups ? h("section.card", filterForm(choices, "Choose…"),
      setups.length === 0 && h("p.empty", "No set-up fits these filters."))
      : card("Choose a model", choices.model.length === 0 && "No result names its model yet.",
        models),
    tables);
};

function repetitionTiles(setup) {
  return h("div.tiles",
    tile("Minimum", format.time(setup.min_ms)), tile("Expected", format.time(setup.expected_ms)),
    tile("Maximum", format.time(setup.max_ms)),
    tile("Repetitions", format.whole(setup.repetitions)));
}

function historyChart(setups, results) {
  const instant = (date) => Date.parse(date.length === 19 ? `${date}Z` : date);
  const runs =
    groupBy(results.filter((run) => run.time_ms && instant(run.date)), (run) => run.setup);
  const shown = setups.filter((setup) => runs.has(setup.id));
  const dataset = (setup, rank) => ({
    data: runs.get(setup.id).map((run) => ({
      x: instant(run.date), y: run.time_ms, id: run.id,
      tip: [format.time(run.time_ms), engineOf(run), format.date(run.date)],
    })),
    showLine: true, borderWidth: 1.5, pointRadius: results.length > 200 ? 1.5 : 3,
    borderColor: colourOf(seriesColour(rank)), backgroundColor: colourOf(seriesColour(rank)),
  });
  function dateTick(ms, position, ticks) {
    const days = (ticks.at(-1).value - ticks[0].value) / 864e5;
    return format.date(new Date(ms).toISOString()).slice(...(days > 7 ? [0, 10] : [5]));
  }
  const dates = axis("", dateTick, { bounds: "data", offset: true, grid: { display: false } });
  return shown.length > 0 && card("Over time", "Dates are in UTC.",
    chart("The time of each run, by date", () => ({
      type: "scatter",
      data: { datasets: shown.map(dataset) },
      options: {
        interaction: { mode: "nearest", intersect: false }, plugins: tips,
        scales: {
          x: { ...dates, ticks: { ...dates.ticks, maxTicksLimit: innerWidth < 640 ? 3 : 7 } },
          y: axis("", format.timeTick, { min: 0, grace: "10%" }),
        },
      },
    }), (point) => location.assign(`/results/${point.id}`)),
    legend(shown.slice(0, 7).map((setup, rank) => [engineOf(setup), seriesColour(rank)])));
}

views.history = ({ setup, setups, results, total }) => {
  const ticks = selection();
  const latest = results.slice(0, 50);
  showHubPage(
    heading(`${setup.model ?? "Unnamed"} over time`,
      [engineOf(setup), setup.machine, settingsOf(setup), setup.batch && `batch ${setup.batch}`],
      setup.model && h("a.button", { href: rankingAddress(setup.model) }, "Ranking")),
    repetitionTiles(setup),
    historyChart(setups, results),
    setups.length > 1 && card("Versions", "Other versions of the engine, its libraries or the OS.",
      plainTable("Versions", [
        historyColumn, textColumn("Last run", (other) => format.date(other.latest)),
        ...repetitionColumns,
      ], setups)),
    card("Runs", null,
      h("div.tools", h("span.note", joined([latest.length < total && `The latest ${latest.length}`,
        format.plural(total, "result")], " of ")), ticks.buttons),
      resultTable(latest, ticks)));
};

function provenance({ result, setup }, { model = {}, engine = {}, machine = {}, source }) {
  const libraries = Object.entries(engine.libraries ?? {}).map((pair) => pair.join(" "));
  const spread = joined([["minimum", setup.min_ms], ["expected", setup.expected_ms],
    ["maximum", setup.max_ms]].map(([label, ms]) => ms && `${label} ${format.time(ms)}`));
  return h("div.row",
    card("This result", null, factList([
      ["Address", h("a", { href: `/results/${result.id}` }, result.id)],
      ["Date", format.date(result.date)],
      ["Licence", result.license ?? "Not stated"],
      ["Read from", source],
      ["Model", joined([model.name, model.version], " ")],
      ["Batch size", format.whole(result.batch)],
      ["This set-up", [h("a", { href: `/history/${setup.id}` },
        format.plural(setup.repetitions, "repetition")), spread && `: ${spread}`]],
    ])),
    card("Where it ran", null, factList([
      ["Engine", engineOf(result) || "Not stated"], ["Dependencies", joined(libraries)],
      ["Platform", machine.platform], ["OS", machine.os], ["CPU", machine.cpu],
      ["GPU", machine.gpu],
      ["Device", !machine.cpu && !machine.gpu && machine.processor],
    ])));
}

views.result = ({ summary, report }) => {
  const { id, model, setup } = summary.result;
  const button = (href, label) => h("a.button", { href }, label);
  const [tiles, ...rest] = reportBody(report);
  showHubPage(
    reportHeading(report.record, [
      model && button(rankingAddress(model), "Ranking"), button(`/history/${setup}`, "History"),
      button(`/results/${id}.json`, "Raw"), button(`/results/${id}.html`, "Download"),
    ]),
    tiles, provenance(summary, report.record), rest);
};

views.storedComparison = ({ summaries, report }) => {
  const results = summaries.map((summary) => summary.result);
  const title = (i) => [`${report.comparison.labels[i]} · `,
    h("a", { href: `/results/${results[i].id}` },
      joined([results[i].model, engineOf(results[i]), results[i].machine]) || "Unnamed")];
  const reversed = comparisonAddress(results.map((result) => result.id).reverse());
  showHubPage(heading("Comparison", [], h("a.button", { href: reversed }, "Swap baseline")),
    comparisonBody(report, title));
};

views.error = ({ error }) =>
  showHubPage(heading("This page cannot be shown", []), notice(error, "failure"));
