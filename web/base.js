// What every view shares: elements, figures as text, and the frame of a page.
"use strict";

const views = {};

// Makes an element from "tag.class.class". Strings become text, never markup. Attributes and
// children that are absent or false are left out.
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = ["svg", "g", "path", "rect", "text", "title"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isGiven(value)) element.setAttribute(name, value);
  }
  for (const name of classes) element.classList.add(name);
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isGiven)) {
    element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

const isGiven = (value) => value !== undefined && value !== null && value !== false;

// Spells out the characters with which a name could hide or reorder the text around it.
const visible = (text) =>
  String(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

const joined = (parts, separator = ", ") => parts.filter(Boolean).join(separator);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item) ?? 0), 0);

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

// Keeps the end of a name, which tells layers apart.
const shorten = (name, length) => (name.length > length ? `…${name.slice(1 - length)}` : name);

// Each formatter gives "" for an absent figure.
const formatter = (text) => (value) => (Number.isFinite(value) ? text(value) : "");
const threeDigits = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3, maximumSignificantDigits: 3,
});
const fewDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

function inUnits(units, digits, first = 1) {
  return formatter((value) => {
    if (value === 0) return "0";
    let [scaled, step] = [value / first, 0];
    for (; Math.abs(scaled) >= 999.5 && step + 1 < units.length; step++) scaled /= 1000;
    return joined([digits.format(scaled), units[step]], "\u00a0");
  });
}

const format = {
  figure: formatter(threeDigits.format),
  whole: formatter((value) => value.toLocaleString("en")),
  time: inUnits(["µs", "ms", "s"], threeDigits, 1e-3),
  timeTick: inUnits(["µs", "ms", "s"], fewDigits, 1e-3),
  bytes: inUnits(["B", "kB", "MB", "GB", "TB"], fewDigits),
  count: inUnits(["", "k", "M", "G", "T"], fewDigits),
  percent: formatter((value) => `${(100 * value).toFixed(1)}%`),
  spread: formatter((value) => `±\u00a0${(100 * value).toFixed(1)}%`),
  plural: (count, noun) =>
    isGiven(count) && `${format.whole(count)} ${noun}${count === 1 ? "" : "s"}`,
  shapes: (shapes) => shapes?.map((shape) => shape.join("×")).join(", "),
  date: (date) => date?.slice(0, 16).replace("T", " "),
};

function download(name, type, text) {
  const address = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 10000);
}

function card(title, note, ...content) {
  return h("section.card", { "aria-label": title },
    h("header", h("h2", title), note && h("p.note", note)), content);
}

function tile(label, value, note) {
  return value ? h("div.tile", h("div.label", label), h("div.value", value), h("div.note", note))
    : null;
}

function heading(title, chips, ...actions) {
  return h("div.heading",
    h("div", h("h1", title), h("ul.chips", chips.filter(Boolean).map((chip) => h("li", chip)))),
    h("div.actions", actions));
}

const notice = (text, tone = "plain") => h(`p.notice.${tone}`, text);
const notices = (texts, tone = "plain") =>
  texts?.length > 0 && h(`ul.notice.${tone}`, texts.map((text) => h("li", text)));

// Takes [label, content] pairs, and leaves out those with no content.
function factList(pairs) {
  return h("dl.facts", pairs.filter(([, content]) => content)
    .map(([label, content]) => [h("dt", label), h("dd", content)]));
}

function meter(fraction, colour = "var(--accent)") {
  const width = 100 * Math.min(1, fraction || 0);
  return h("span.meter", h("span", { style: `width:${width}%;background:${colour}` }));
}

// The theme follows the system until the button is pressed. A sandboxed frame has no storage.
const theme = {
  system: matchMedia("(prefers-color-scheme: dark)"),
  chosen: null,
  apply() {
    try {
      if (theme.chosen) localStorage.setItem("lamina-theme", theme.chosen);
      theme.chosen = localStorage.getItem("lamina-theme");
    } catch {}
    document.documentElement.dataset.theme =
      theme.chosen ?? (theme.system.matches ? "dark" : "light");
    document.dispatchEvent(new Event("themechange"));
  },
  toggle() {
    theme.chosen = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    theme.apply();
  },
};

function icon(path) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: path }));
}

// A link within the page would leave a notebook's frame, so these are buttons.
function sectionLinks(main, titles) {
  return Object.entries(titles).map(([label, title]) => {
    const section = main.querySelector(`section[aria-label="${title}"]`);
    const onclick = () => {
      section.tabIndex = -1;
      section.focus({ preventScroll: true });
      window.scrollBy(0, section.getBoundingClientRect().top - 68);
    };
    return section && h("button", { onclick }, label);
  });
}

// `links` gives the navigation for the page's content.
function showPage(content, links) {
  const main = h("main", content);
  document.body.append(
    h("header.bar", h("div",
      h("span.brand", icon("M2 3h12M2 8h8M2 13h4"), "Lamina"),
      h("nav", links(main)),
      h("button.theme", { onclick: theme.toggle, "aria-label": "Switch between light and dark" },
        icon("M13.5 9.5A6 6 0 1 1 6.5 2.5a5 5 0 0 0 7 7z")))),
    main);
}

document.addEventListener("DOMContentLoaded", () => {
  theme.apply();
  theme.system.addEventListener("change", theme.apply);
  views[document.body.dataset.view](JSON.parse(document.getElementById("data").textContent));
});
