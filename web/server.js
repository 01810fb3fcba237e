// The model server's page: its models, a picture to try them on, and the profile of live traffic.
"use strict";

const REFRESH_MS = 2000;
const PROFILE_ROWS = 15;
const ENTRY_ROWS = 10;

const tokenField = h("input", { type: "password", autocomplete: "off" });
const servicePath = (name, part) => `/services/${encodeURIComponent(name)}/${part}`;

async function ask(path, options = {}) {
  const token = tokenField.value.trim();
  const response = await fetch(path,
    { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);  // a proxy's is no JSON
  const message = answer?.status?.dd_msg ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

function modelTable(services, choose) {
  if (services.length === 0) return h("p.empty", "No model is served yet.");
  const link = (name) => h("button.link.clip", { onclick: () => choose(name) }, name);
  return plainTable("Models", [
    textColumn("Name", (service) => service.name, link),
    textColumn("Task", (service) => (service.training ? "training" : service.mltype)),
    textColumn("Format", (service) => service.mllib),
    textColumn("Input", ({ height, width }) => height && `${height}×${width}`),
    numberColumn("Parameters", (service) => service.model_stats?.params, format.count),
    numberColumn("Requests", (service) => service.service_stats.predict_count, format.whole),
    numberColumn("Mean time", (service) => service.service_stats.avg_predict_duration_ms || null,
      format.time),
  ], services);
}

// Neighbouring numbers get unlike colours.
const tintOf = (number) =>
  [0, 1, 2].map((channel) => Math.round(150 + 105 * Math.cos(2.4 * number + 2.1 * channel)));
const colourOfClass = (number) => `rgb(${tintOf(number).join(" ")})`;

// Class 0 is the background, and stays clear.
function paintMask(context, { vals, imgsize }) {
  const image = context.getImageData(0, 0, imgsize.width, imgsize.height);
  const tints = [];
  for (const [pixel, number] of vals.entries()) {
    if (number <= 0) continue;
    (tints[number] ??= tintOf(number)).forEach((tint, channel) => {
      image.data[4 * pixel + channel] = (image.data[4 * pixel + channel] + tint) / 2;
    });
  }
  context.putImageData(image, 0, 0);
}

function paintBox(context, { bbox, cat, colour }) {
  const { width, height } = context.canvas;
  const size = Math.max(width, height) / 32;
  const text = visible(cat);
  context.font = `600 ${size}px sans-serif`;
  context.lineWidth = size / 6;
  context.strokeStyle = context.fillStyle = colour;
  context.strokeRect(bbox.xmin, bbox.ymin, bbox.xmax - bbox.xmin, bbox.ymax - bbox.ymin);
  const top = Math.max(0, bbox.ymin - 1.3 * size);
  context.fillRect(bbox.xmin - size / 12, top, context.measureText(text).width + size / 2, 1.3 * size);
  context.fillStyle = "#000";
  context.fillText(text, bbox.xmin + size / 6, top + size);
}

// Boxes and masks are in the picture's own pixels.
function paint(bitmap, prediction, boxes) {
  const canvas = h("canvas.picture", { width: bitmap.width, height: bitmap.height });
  const context = canvas.getContext("2d");
  context.drawImage(bitmap, 0, 0);
  if (prediction.imgsize) paintMask(context, prediction);
  for (const box of boxes.toReversed()) paintBox(context, box);
  return h("div.frame", canvas);
}

// Each class of a mask, with its share of the pixels.
function areasOf({ vals }, labels) {
  const counts = [];
  for (const number of vals) if (number >= 0) counts[number] = (counts[number] ?? 0) + 1;
  return counts.flatMap((count, number) => ({
    cat: labels[number] || String(number), prob: count / vals.length,
    colour: number > 0 ? colourOfClass(number) : "transparent",
  })).sort((a, b) => b.prob - a.prob);
}

async function entriesOf(name, prediction) {
  if (prediction.imgsize) {
    const response = await ask(`/services/${encodeURIComponent(name)}?labels=true`);
    return areasOf(prediction, (await response.json()).body.labels);
  }
  const entries = prediction.classes ?? prediction.vector;
  const names = [...new Set(entries?.map((entry) => entry.cat))];
  return entries?.map((entry) =>
    ({ ...entry, colour: entry.bbox && colourOfClass(names.indexOf(entry.cat) + 1) }));
}

function entryTable(entries, isMask) {
  if (entries.length === 0) return h("p.empty", "Nothing was found.");
  const swatch = (colour) => colour && h("i.swatch", { style: `background:${colour}` });
  const text = isMask ? format.percent : format.figure;
  return [plainTable("Classes", [
    textColumn("Class", (entry) => entry.cat,
      (cat, { colour }) => h("span.clip", { title: cat }, swatch(colour), cat)),
    numberColumn(isMask ? "Area" : "Score", (entry) => entry.prob ?? entry.val,
      (score, { prob }) => [text(score), isGiven(prob) && meter(prob)]),
  ], entries.slice(0, ENTRY_ROWS)),
  entries.length > ENTRY_ROWS && h("p.note", `And ${format.whole(entries.length - ENTRY_ROWS)} more.`)];
}

async function predictionView(name, file, preset) {
  const query = new URLSearchParams({ best: 5, ...(preset && { preprocess: preset }) });
  const response = await ask(servicePath(name, `predict?${query}`), { method: "POST", body: file });
  const { head, body: { predictions: [prediction] } } = await response.json();
  const entries = await entriesOf(name, prediction);
  const boxes = entries?.filter((entry) => entry.bbox) ?? [];
  return h("div.row", paint(await createImageBitmap(file), prediction, boxes),
    h("div", h("p.note", `${file.name} took ${format.time(head.time)} in ${name}.`),
      entries ? entryTable(entries, Boolean(prediction.imgsize))
        : h("p", format.plural(prediction.vals.length, "value"))));
}

function pictureCard(chosen, tried) {
  const outcome = h("div", { role: "status" });
  const presets = ["imagenet", "inception", "caffe", "unit", "raw"];
  const preset = h("select", { onchange: () => send([latest]) }, h("option", { value: "" }, "The service's own"),
    presets.map((name) => h("option", name)));
  let [latest, sent] = [null, 0];
  async function send([file]) {
    if (!file || !chosen.value) return;
    latest = file;
    const turn = ++sent;
    const view = await predictionView(chosen.value, file, preset.value)
      .catch(({ message }) => notice(message, "failure"));
    if (turn === sent) fill(outcome, view);
    tried();
  }
  chosen.addEventListener("change", () => send([latest]));
  return card("Try a picture", null,
    h("div.filters", labelled("Model", chosen), labelled("Preprocessing", preset)),
    dropZone("Drop a picture anywhere on this page, or", "Choose one", { accept: "image/*" }, send),
    outcome);
}

async function profileView(name) {
  const record = await (await ask(servicePath(name, "profile"))).json();
  const save = async () => download(`${name}.html`, "text/html",
    await (await ask(servicePath(name, "profile?html=true"))).text());
  const rows = record.layers.toSorted((a, b) => b.time_ms - a.time_ms).slice(0, PROFILE_ROWS);
  return [
    h("p", `An input of ${name} takes ${format.time(record.total.time_ms)}`,
      record.settings.batch > 1 && `, in batches of ${record.settings.batch}`, ". ",
      h("button.link", { onclick: save }, "Download the full report")),
    plainTable("Costliest rows", [
      textColumn("Layer", (row) => row.name),
      numberColumn("Time", (row) => row.time_ms, format.time),
      numberColumn("Share", (row) => row.time_ms / record.total.layers_ms,
        (share) => [format.percent(share), " ", meter(share)]),
      textColumn("Type", (row) => row.type), textColumn("Kernel", (row) => row.kernel),
    ], rows),
  ];
}

views.server = () => {
  const [models, profile] = [h("div"), h("div")];
  const chosen = h("select", { onchange: refresh });
  const signIn = h("div", h("div.filters", labelled("This server needs its token", tokenField)));
  let shown;

  function choose(name) {
    chosen.value = name;
    chosen.dispatchEvent(new Event("change"));
  }

  // Draws again only after a change, so that an idle page keeps its focus and selection.
  async function refresh() {
    try {
      const { services } = (await (await ask("/info")).json()).head;
      signIn.hidden = true;
      const names = services.map((service) => service.name);
      const name = names.includes(chosen.value) ? chosen.value : names[0];
      if (String([...chosen.options].map((option) => option.value)) !== String(names)) {
        fill(chosen, names.map((value) => h("option", { value }, value))).value = name;
      }
      const state = JSON.stringify([services, name]);
      if (state === shown) return;
      shown = state;
      fill(models, modelTable(services, choose));
      const view = name && await profileView(name).catch(() => null);
      if (state === shown) fill(profile, view ?? h("p.empty", "No traffic yet."));
    } catch ({ status, message }) {
      shown = null;
      signIn.hidden = status !== 401;
      fill(models, signIn.hidden && notice(message, "failure"));
    }
  }

  signIn.hidden = true;
  tokenField.addEventListener("change", refresh);
  showPage([
    card("Models", null, signIn, models),
    pictureCard(chosen, refresh),
    card("Live profile", "The costliest rows of the latest requests.", profile),
  ], () => []);
  refresh();
  setInterval(() => document.hidden || refresh(), REFRESH_MS);
};
