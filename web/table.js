// Tables. A column is {title, value, cell, numeric}: `value(row)` is what it is sorted by, and
// `cell(value, row)` what it shows. One that has no value in any row is left out.
"use strict";

const textColumn = (title, value, cell = (text) => h("span.clip", { title: text }, text)) =>
  ({ title, value, cell });
const numberColumn = (title, value, cell) => ({ title, value, cell, numeric: true });

const hasValue = (value) => isGiven(value) && value !== "";
const usedColumns = (columns, rows) =>
  columns.filter((column) => column && rows.some((row) => hasValue(column.value(row))));

function tableRow(columns, row) {
  return h("tr", columns.map((column) => {
    const value = column.value(row);
    return h(column.numeric ? "td.numeric" : "td", hasValue(value) && column.cell(value, row));
  }));
}

function headCell(column, content = column.title) {
  return h(column.numeric ? "th.numeric" : "th", { scope: "col" }, content);
}

function scrollingTable(label, heads, body) {
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": label },
    h("table", h("thead", h("tr", heads)), body));
}

function plainTable(label, allColumns, rows) {
  const columns = usedColumns(allColumns, rows);
  return scrollingTable(label, columns.map((column) => headCell(column)),
    h("tbody", rows.map((row) => tableRow(columns, row))));
}

const collator = new Intl.Collator("en", { numeric: true });

// Rows that lack the value come last in either direction.
function sortedRows(rows, { column, descending }) {
  const compare = column.numeric ? (a, b) => a - b : collator.compare;
  return [...rows].sort((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (!hasValue(a) || !hasValue(b)) return hasValue(b) - hasValue(a);
    return descending ? compare(b, a) : compare(a, b);
  });
}

// A table to search, sort and download. `words(row)` is what a search looks through,
// `summary(rows)` describes the rows found, and `save(rows)` downloads them.
function explorer({ label, columns: allColumns, rows, sortBy, words, summary, save }) {
  const FIRST_ROWS = 25;
  const columns = usedColumns(allColumns, rows);
  const preferred = columns.find((column) => column.title === sortBy);
  let order = { column: preferred ?? columns[0], descending: Boolean(preferred) };
  let [found, limit] = [rows, FIRST_ROWS];

  const body = h("tbody");
  const status = h("span.note", { role: "status" });
  const more = h("button.more", { onclick: () => { limit += 2000; update(); } });
  const search = h("input", {
    type: "search", placeholder: "Search names, types and kernels", "aria-label": `Search ${label}`,
    oninput: update,
  });
  const heads = columns.map((column) => headCell(column, h("button", {
    onclick() {
      order = { column, descending: order.column === column ? !order.descending : column.numeric };
      update();
    },
  }, column.title)));

  function update() {
    const terms = search.value.toLowerCase().split(/\s+/);
    const matches = (text) => terms.every((term) => text.includes(term));
    found = rows.filter((row) => matches(joined(words(row), " ").toLowerCase()));
    found = sortedRows(found, order);
    fill(body, found.slice(0, limit).map((row) => tableRow(columns, row)));
    const count = found.length < rows.length ? `${format.whole(found.length)} of ` : "";
    fill(status, joined([count + format.plural(rows.length, "row"), summary?.(found)], " · "));
    fill(more, `Show ${format.whole(Math.min(2000, found.length - limit))} more`);
    more.hidden = found.length <= limit;
    heads.forEach((head, i) => {
      head.ariaSort = columns[i] !== order.column ? null
        : order.descending ? "descending" : "ascending";
    });
  }

  update();
  return [
    h("div.tools", search, status, h("button", { onclick: () => save(found) }, "Download CSV")),
    scrollingTable(label, heads, body),
    more,
  ];
}
