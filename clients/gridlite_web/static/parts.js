// Pieces that several views use.

import { h } from "./dom.js";
import { count, outcome, sentence } from "./format.js";

export const jobAddress = (id) => `#/jobs/${id}`;
export const hostAddress = (name) => `#/hosts/${encodeURIComponent(name)}`;
export const link = (href, ...children) => h("a", { href }, children);
export const badge = (tone, text) => h("span.badge", { class: tone }, text);
export const stateBadge = (state) => badge(state, outcome(state));

export function heading(title, ...beside) {
  return h("div.heading", h("h1", { tabindex: -1 }, title), beside);
}

export function card(title, tools, ...children) {
  const head = h("div.card-head", h("h2", title), tools);
  return h("section.card", { key: title, "aria-label": title }, head, children);
}

export function empty(title, ...advice) {
  return h("div.empty", h("strong", title), h("p", advice));
}

/** The master's messages mark commands with backquotes. */
export function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));
}

export function errorText(error) {
  return withCode([sentence(error.message), error.hint].filter(Boolean).join(": "));
}

export function button(text, onclick, props = {}) {
  return h("button", { type: "button", key: text, onclick, ...props }, text);
}

export function choices(label, options, chosen, choose) {
  return h(
    "div.choices",
    { role: "group", "aria-label": label },
    Object.entries(options).map(([value, text]) =>
      button(text, () => choose(value), { key: value, "aria-pressed": String(value === chosen) }),
    ),
  );
}

export function field(label, input) {
  return h("label.field", h("span", label), input);
}

/** `parts` are pairs of a tone and an amount. */
export function bar(total, parts, label) {
  return h(
    "div.bar",
    { role: "img", "aria-label": label, title: label },
    parts.map(([tone, amount]) =>
      h("i", { class: tone, style: { width: `${Math.min(100, (100 * amount) / (total || 1))}%` } }),
    ),
  );
}

export function taskBar({ total, succeeded, failed, running, in_error }) {
  const label = `${count(succeeded)} succeeded, ${count(failed)} failed, ${count(running)} running`;
  const parts = Object.entries({ succeeded, failed, running, error: in_error });
  return h("div.measure", bar(total, parts, label), `${count(succeeded + failed)}/${count(total)}`);
}

/** A column has a `title` and a `cell` function, and may have a `class` and a `head` of its own. */
export function table(columns, rows, keyOf) {
  const head = columns.map((column) =>
    h(
      "th",
      { scope: "col", class: column.class, "aria-sort": column.sorted },
      column.head ?? column.title,
    ),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map((column) => h("td", { class: column.class }, column.cell(row))),
    ),
  );
  return h("div.table", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return h(
    "dl.facts",
    shown.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function legend(entries) {
  return h(
    "div.legend",
    entries.map(([tone, text]) => h("span", h("i", { class: tone }), text)),
  );
}
