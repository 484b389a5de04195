// What a task has used, against what it asked for.

import { chart } from "../chart.js";
import { h } from "../dom.js";
import { decimal, duration, now, size } from "../format.js";
import { bar, card, empty, legend } from "../parts.js";

function gauge(title, used, asked, show) {
  const text = asked ? `${show(used)} of ${show(asked)}` : show(used);
  return h(
    "div.use",
    h("h3", title, h("span.muted", ` ${text}`)),
    asked && bar(asked, [["running", used]], text),
  );
}

function plot(title, times, values, asked, show) {
  const layers = [{ name: "used", tone: "running", values }];
  if (asked)
    layers.push({ name: "asked", tone: "limit", values: values.map(() => asked), line: true });
  const peak = Math.max(...values);
  return h(
    "div.use",
    h("h3", title, h("span.muted", ` peak ${show(peak)}${asked ? ` of ${show(asked)}` : ""}`)),
    chart({ label: `${title} over time`, times, layers, top: Math.max(peak, asked ?? 0), show }),
  );
}

/** `series` has the samples of a run that the server has seen, and `record` a finished run's sums. */
export function usageCard(job, series, record) {
  const elapsed = (job.ended_at ?? now()) - job.started_at;
  const parts =
    job.started_at && !job.is_array ? [gauge("Time", elapsed, job.time_limit, duration)] : [];
  if (series) {
    parts.push(
      plot("Cores", series.time, series.cores, job.slots, decimal),
      plot("Memory", series.time, series.memory, job.memory, size),
      job.gpus > 0 && plot("GPUs", series.time, series.gpus, job.gpus, decimal),
      legend([
        ["running", "used"],
        ["limit", "asked for"],
      ]),
    );
  } else if (record) {
    parts.push(
      gauge("Cores, on average", record.cpu / Math.max(1, record.seconds), record.slots, decimal),
      gauge("Memory, at its peak", record.peak_memory, job.memory, size),
    );
  } else if (job.ended_at) {
    parts.push(empty(job.started_at ? "There are no samples of this task." : "It never ran."));
  } else {
    const reason = job.started_at ? "There are no samples yet." : "It is not running.";
    parts.push(empty(reason, "A chart appears here while it runs."));
  }
  return card("Use against request", series?.task && h("span.muted", `task ${series.task}`), parts);
}
