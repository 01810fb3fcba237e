// The model server's page: its models, a picture to try them on, and the profile of live traffic.
"use strict";

const REFRESH_MS = 2000;
const PROFILE_ROWS = 15;

const tokenField = h("input", { type: "password", autocomplete: "off" });
const servicePath = (name, part) => `/services/${encodeURIComponent(name)}/${part}`;

async function ask(path, options = {}) {
  const token = tokenField.value.trim();
  const response = await fetch(path,
    { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  const { status } = await response.json();
  throw Object.assign(new Error(status.dd_msg), { status: response.status });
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

// Boxes and masks are in the picture's own pixels.
function paint(bitmap, { classes = [], vals, imgsize }) {
  const canvas = h("canvas.picture", { width: bitmap.width, height: bitmap.height });
  const context = canvas.getContext("2d");
  const unit = Math.max(bitmap.width, bitmap.height) / 200;
  context.drawImage(bitmap, 0, 0);
  context.lineWidth = unit / 1.5;
  context.font = `${6 * unit}px sans-serif`;
  for (const { bbox, cat } of classes.filter((entry) => entry.bbox)) {
    context.strokeStyle = context.fillStyle = colourOf("--series-1");
    context.strokeRect(bbox.xmin, bbox.ymin, bbox.xmax - bbox.xmin, bbox.ymax - bbox.ymin);
    context.fillText(visible(cat), bbox.xmin + unit, bbox.ymin + 6 * unit);
  }
  if (imgsize) {
    const image = context.getImageData(0, 0, imgsize.width, imgsize.height);
    for (const [pixel, number] of vals.entries()) {
      for (let channel = 0; channel < 3 && number > 0; channel++) {
        const tint = 128 + 127 * Math.cos(2.4 * number + 2.1 * channel);
        image.data[4 * pixel + channel] = (image.data[4 * pixel + channel] + tint) / 2;
      }
    }
    context.putImageData(image, 0, 0);
  }
  return canvas;
}

async function predictionView(name, file, preset) {
  const query = new URLSearchParams({ best: 5, ...(preset && { preprocess: preset }) });
  const response = await ask(servicePath(name, `predict?${query}`), { method: "POST", body: file });
  const { head, body: { predictions: [prediction] } } = await response.json();
  const entries = prediction.classes ?? prediction.vector;
  return h("div.row", paint(await createImageBitmap(file), prediction),
    h("div", h("p.note", `${file.name} took ${format.time(head.time)}.`),
      entries ? plainTable("Classes", [
        textColumn("Class", (entry) => entry.cat),
        numberColumn("Score", (entry) => entry.prob ?? entry.val, format.figure),
        numberColumn("", (entry) => entry.prob, (score) => meter(score)),
      ], entries) : h("p", format.plural(prediction.vals.length, "value"))));
}

function pictureCard(chosen, tried) {
  const outcome = h("div", { role: "status" });
  const presets = ["imagenet", "inception", "caffe", "unit", "raw"];
  const preset = h("select", h("option", { value: "" }, "The service's own"),
    presets.map((name) => h("option", name)));
  async function send([file]) {
    if (!file) return;
    try {
      fill(outcome, await predictionView(chosen.value, file, preset.value));
    } catch ({ message }) {
      fill(outcome, notice(message, "failure"));
    }
    tried();
  }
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
    h("p", `An input of ${name} takes ${format.time(record.total.time_ms)}, in batches of `,
      `${record.settings.batch}. `, h("button.link", { onclick: save }, "Download the full report")),
    plainTable("Costliest rows", [
      textColumn("Layer", (row) => row.name), textColumn("Type", (row) => row.type),
      textColumn("Kernel", (row) => row.kernel),
      numberColumn("Time", (row) => row.time_ms, format.time),
      numberColumn("Share", (row) => row.time_ms / record.total.layers_ms,
        (share) => [format.percent(share), " ", meter(share)]),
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
    refresh();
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
      fill(profile, await profileView(name).catch(() => h("p.empty", "No traffic yet.")));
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
