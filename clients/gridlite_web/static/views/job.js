import { get, send } from "../api.js";
import { h } from "../dom.js";
import { count, duration, moment, now, request } from "../format.js";
import { Paced } from "../paced.js";
import {
  button,
  card,
  empty,
  facts,
  field,
  heading,
  hostAddress,
  jobAddress,
  link,
  stateBadge,
  withCode,
} from "../parts.js";
import { outputPanel } from "./job-output.js";
import { taskMapCard } from "./job-tasks.js";
import { usageCard } from "./job-usage.js";
import { timing } from "./jobs.js";

const RELATIVES_SHOWN = 12;

function whyLine(line, at, lines) {
  if (line.startsWith("  ")) return h("p.detail", line.slice(2).replace(/^\| /, ""));
  return line && h("p", { class: lines[at - 1] === "" && "topic" }, withCode(line));
}

export function jobView(page) {
  const path = `jobs/${encodeURIComponent(page.name)}`;
  const output = outputPanel(page, path);
  const [inFull, explained] = [new Paced(), new Paced()];
  let data;
  let usage;
  let relatives = new Map();
  let script = null;
  let usualTask;
  let record;

  const chosenTask = () => (data.array && Number(page.query.get("task"))) || null;
  const mayRead = () => data.job.owner === page.me.user || page.me.role === "manager";
  const mayAct = () => page.mayChange && (data.job.owner === page.me.user || page.mayManage);
  const idsOf = (kind) => (data?.details?.[kind] ?? []).slice(0, RELATIVES_SHOWN);
  const retries = () => data?.retries.slice(-RELATIVES_SHOWN) ?? [];

  async function load() {
    // The list of jobs is the server's own copy, so asking it costs the master nothing.
    const ids = [page.name, ...idsOf("predecessors"), ...idsOf("successors"), ...retries()];
    const listed = /^\d{1,15}$/.test(page.name)
      ? (await get("jobs", { user: "*", id: ids })).jobs
      : [];
    const version = JSON.stringify(listed);
    await inFull.update(page.changes, version, () => get(path));
    relatives = new Map(listed.map((job) => [job.id, job]));
    data = { ...inFull.value, job: relatives.get(inFull.value.job.id) ?? inFull.value.job };
    if (
      ids.length <
      1 + idsOf("predecessors").length + idsOf("successors").length + retries().length
    ) {
      page.refresh();
    }
    explain(version);
    const usualStream = data.job.state === "failed" && !data.array ? "stderr" : "stdout";
    [usage] = await Promise.all([
      get(`${path}/usage`),
      mayRead() && output.load(shownTask(), usualStream),
    ]);
    if (data.job.ended_at && !data.array && record === undefined) {
      const { tasks } = await get("history", { job: data.job.id, limit: 1000 });
      record = tasks.findLast((each) => !each.pe_task && each.host) ?? null;
    }
  }

  function shownTask() {
    // It stays the same, although tasks come and go.
    usualTask ??= data.details?.tasks[0]?.task;
    return chosenTask() ?? usualTask ?? data.array?.[0] ?? 1;
  }

  // The rest of the view does not wait for it.
  function explain(version) {
    const task = chosenTask();
    const noSuchTask = (error) =>
      error.code === "not_found" ? { lines: [error.message], remedies: [] } : Promise.reject(error);
    const fetch = async () => {
      const [why, tasks] = await Promise.all([
        get(`${path}/why`, { task, brief: true }).catch(noSuchTask),
        data.array && get(`${path}/tasks`),
      ]);
      return { why, tasks };
    };
    page.later(explained.update(`${page.changes} ${task}`, version, fetch));
  }

  function actions() {
    const { job } = data;
    if (!mayAct()) return [];
    const post = (verb) => () => page.act(() => send("POST", `${path}/${verb}`));
    const remove = () => page.act(() => send("DELETE", path), `Delete job ${job.id}?`, "Delete");
    return [
      job.tasks.in_error > 0 && button("Clear errors", post("clear")),
      job.tasks.waiting > 0 && job.state !== "held" && button("Hold", post("hold")),
      (job.state === "held" || (job.is_array && job.tasks.waiting > 0)) &&
        button("Release", post("release")),
      job.tasks.failed > 0 &&
        !job.is_array &&
        job.owner === page.me.user &&
        button("Retry", () => retry({})),
      !job.ended_at && button("Delete", remove, { class: "danger" }),
    ];
  }

  async function retry(choice) {
    const made = await page.act(() => send("POST", `${path}/retry`, choice));
    if (made?.id && !data.array) location.hash = jobAddress(made.id);
  }

  function whyCard() {
    const why = explained.value?.why;
    const isWaiting = ["waiting", "held", "error"].includes(data.job.state);
    const title = isWaiting
      ? "Why it waits"
      : data.job.ended_at
        ? "How it ended"
        : "How it is doing";
    if (!why) return card(title, null, h("p.muted", "Asking the master…"));
    const hasButtons = mayAct() && why.remedies.length > 0;
    const lines = why.lines.filter(
      (line) => !(hasButtons && /^(It could start now with|Or with| {2}qalter) /.test(line)),
    );
    const alter = (options) => page.act(() => send("PATCH", path, { options }));
    const remedy = ({ description, options }) =>
      h(
        "li",
        h("span", "It could start now with ", h("b", description), "."),
        button("Change it", () => alter(options), {
          class: "primary",
          "aria-label": `Change it to ${description}`,
        }),
      );
    const start = why.expected_start && `may start in ${duration(why.expected_start - now())}`;
    return card(
      title,
      start && h("span.badge.waiting", start),
      h("div.why", lines.map(whyLine)),
      hasButtons && h("ul.remedies", why.remedies.slice(0, 3).map(remedy)),
    );
  }

  function seriesShown() {
    const own = usage.series.find((each) => each.task === (data.array ? shownTask() : null));
    return own ?? (!chosenTask() && usage.series[0]);
  }

  function dependenciesCard() {
    const node = (id) => {
      const job = relatives.get(id);
      return h(
        "a.node",
        { href: jobAddress(id) },
        h("span", h("span.id", id), job?.name),
        job && stateBadge(job.state),
      );
    };
    const column = (title, ids, total) =>
      ids.length > 0 &&
      h(
        "div.stack",
        h("h3", title),
        ids.map(node),
        total > ids.length && h("span.muted", `and ${count(total - ids.length)} more`),
      );
    const columns = [
      column("It waits for", idsOf("predecessors"), data.details?.predecessors.length),
      column("Waiting for it", idsOf("successors"), data.details?.successors.length),
      column("Its retries", retries(), data.retries.length),
      column("It is a retry of", data.retry_of ? [data.retry_of] : [], 1),
    ].filter(Boolean);
    return columns.length > 0 && card("Related jobs", null, h("div.relatives", columns));
  }

  function requestCard() {
    const { job, details } = data;
    const onsubmit = async (event) => {
      event.preventDefault();
      const form = event.target;
      if (await page.act(() => send("PATCH", path, { options: form.elements.options.value })))
        form.reset();
    };
    const ontoggle = async () => {
      script ??= await get(`${path}/script`).then(
        (kept) => kept.text,
        (error) => error.message,
      );
      page.redraw();
    };
    const resources = Object.entries(data.request).map((pair) => pair.join("="));
    const input = h("input", {
      name: "options",
      required: true,
      placeholder: "-l h_rt=2:00:00",
      spellcheck: "false",
    });
    return card(
      "Request",
      null,
      facts([
        [job.is_array ? "Each task" : "Asks for", request(job)],
        ["Resources", resources.length > 0 && h("code", resources.join(","))],
        ["Project", job.project],
        ["Queues", details?.hard_queues.join(", ")],
        [
          "Command",
          details?.command &&
            details.command !== "STDIN" &&
            h("code", [details.command, ...details.arguments].join(" ")),
        ],
        ["Folder", details?.cwd && h("code", details.cwd)],
      ]),
      mayRead() &&
        h(
          "details",
          { ontoggle },
          h("summary", "Script"),
          h("pre", script === "" ? "There is none, or it is no longer kept." : script),
        ),
      mayAct() &&
        !job.ended_at &&
        h(
          "form.tools",
          { onsubmit },
          field("Change it, with qalter's options", input),
          h("button", "Alter"),
        ),
    );
  }

  function render() {
    const { job } = data;
    const mayRetry = page.mayChange && job.owner === page.me.user;
    return [
      heading([h("span.id", job.id), job.name], stateBadge(job.state), h("div.tools", actions())),
      facts([
        ["User", link(`#/jobs?user=${encodeURIComponent(job.owner)}`, job.owner)],
        ["Submitted", moment(job.submitted_at)],
        ["Started", !job.is_array && job.started_at && moment(job.started_at)],
        ["Ended", job.ended_at && moment(job.ended_at)],
        ["Time", !(job.is_array && job.tasks.running) && timing(job)],
        ["Host", !job.is_array && job.host && link(hostAddress(job.host), job.host)],
      ]),
      h(
        "div.split",
        h(
          "div.stack",
          explained.value?.tasks &&
            taskMapCard(page, explained.value.tasks, chosenTask(), mayRetry && retry),
          whyCard(),
          mayRead()
            ? output.render(job.is_array)
            : card("Output", null, empty("Only its owner and managers may read it.")),
        ),
        h("div.stack", usageCard(job, seriesShown(), record), dependenciesCard(), requestCard()),
      ),
    ];
  }

  return { title: `Job ${page.name}`, load, render };
}
