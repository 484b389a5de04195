// A chart of amounts over time. Its labels are HTML, so they keep their size at any width.

import { h } from "./dom.js";
import { moment } from "./format.js";

/**
 * `layers` have `values`, a `tone`, a `name`, and may be a `line` or be stacked on a `base`.
 * Samples that are further apart than `gap` are not joined.
 */
export function chart({ label, times, layers, top, show, gap = Infinity }) {
  if (!times.length) return h("div.chart.unfilled", "The first samples are on their way.");
  if (times.length === 1) {
    const twice = (values) => values && [values[0], values[0]];
    const flat = layers.map((each) => ({
      ...each,
      values: twice(each.values),
      base: twice(each.base),
    }));
    return chart({ label, times: [times[0] - 1, times[0]], layers: flat, top, show });
  }
  const [start, end] = [times[0], times.at(-1)];
  const x = (at) => ((100 * (times[at] - start)) / (end - start || 1)).toFixed(2);
  const y = (value) => (100 - Math.min(100, (100 * value) / (top || 1))).toFixed(2);
  const stretches = [];
  times.forEach((time, at) => {
    if (!at || time - times[at - 1] > gap) stretches.push([]);
    stretches.at(-1).push(at);
  });
  const paths = layers.map(({ values, base, tone, line }) => {
    const low = (at) => base?.[at] ?? 0;
    const upper = (ats) => `M${ats.map((at) => `${x(at)},${y(low(at) + values[at])}`).join("L")}`;
    const lower = (ats) =>
      [...ats]
        .reverse()
        .map((at) => `L${x(at)},${y(low(at))}`)
        .join("");
    const area = stretches.map((ats) => `${upper(ats)}${lower(ats)}Z`).join("");
    return [
      !line && h("path.area", { class: tone, d: area }),
      !base && h("path.line", { class: tone, d: stretches.map(upper).join("") }),
    ];
  });
  const readOut = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const time = start + ((end - start) * (event.clientX - box.left)) / box.width;
    const found = times.findIndex((each) => each >= time);
    const at = found < 0 ? times.length - 1 : found;
    const figures = layers.map(({ name, values }) => `${name} ${show(values[at])}`);
    event.currentTarget.dataset.reading = [moment(times[at]), ...figures].join(" · ");
  };
  return h(
    "div.chart",
    { role: "img", "aria-label": label, onpointermove: readOut },
    h("span.scale", show(top)),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, paths),
    h("div.axis", h("span", moment(start)), h("span", moment(end))),
  );
}
