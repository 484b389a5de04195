import { get, send } from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration, moment, now, outcome, request } from "../format.js";
import {
  button,
  choices,
  empty,
  heading,
  hostAddress,
  jobAddress,
  link,
  stateBadge,
  table,
  taskBar,
} from "../parts.js";

const STATES = [
  "running",
  "suspended",
  "waiting",
  "held",
  "error",
  "succeeded",
  "failed",
  "deleted",
];
const ACTIONS = { hold: "Hold", release: "Release", clear: "Clear errors", delete: "Delete" };
const PAGE_SIZE = 50;
// The most that the API takes in one request.
const MOST_SELECTED = 10000;

export function timing(job) {
  if (job.ended_at)
    return job.started_at ? `took ${duration(job.ended_at - job.started_at)}` : "never ran";
  if (job.started_at) return `for ${duration(now() - job.started_at)}`;
  return `queued ${duration(now() - job.submitted_at)}`;
}

export function jobsView(page) {
  let data;
  let filtersOfSelection = "";
  // By id.
  const selected = new Map();
  const asked = (name) => page.query.get(name) ?? "";
  const filters = () => ({ user: asked("user"), state: asked("state"), search: asked("search") });
  const filter = (changes, replace) => page.setQuery({ ...changes, cursor: "" }, replace);

  async function load() {
    const order = { sort: asked("sort"), order: asked("order"), cursor: asked("cursor") };
    const search = asked("search").trim().split(/\s+/).slice(0, 5).join(" ");
    data = await get("jobs", { ...filters(), search, ...order, limit: PAGE_SIZE });
    for (const job of data.jobs) if (selected.has(job.id)) selected.set(job.id, job);
  }

  // Nobody should act on jobs that a new filter has hidden.
  function changed() {
    if (filtersOfSelection !== JSON.stringify(filters())) selected.clear();
  }

  function select(jobs, isOn) {
    filtersOfSelection = JSON.stringify(filters());
    for (const job of jobs) isOn ? selected.set(job.id, job) : selected.delete(job.id);
    page.redraw();
  }

  async function selectAll() {
    let cursor = null;
    do {
      const found = await get("jobs", { ...filters(), cursor, limit: 1000 });
      select(found.jobs.slice(0, MOST_SELECTED - selected.size), true);
      cursor = found.next;
    } while (cursor && selected.size < MOST_SELECTED);
    return {};
  }

  async function actOn(jobs, action) {
    const question =
      action === "delete" && `Delete ${counted(jobs.length, "job")}? Those that run are killed.`;
    const change = () => send("POST", "jobs/actions", { action, jobs: jobs.map((job) => job.id) });
    if ((await page.act(change, question, "Delete")) && action === "delete") select(jobs, false);
  }

  async function retry(jobs) {
    const results = [];
    for (const { id } of jobs) {
      const message = await send("POST", `jobs/${id}/retry`, {}).then(
        (made) => ({ message: `job ${id} runs again as job ${made.id}` }),
        (error) => ({ message: error.message, error: error.code }),
      );
      results.push(message);
    }
    select(jobs, false);
    return { results };
  }

  function selectionBar() {
    const jobs = [...selected.values()];
    const queued = jobs.filter((job) => !job.ended_at);
    const failed = jobs.filter((job) => job.tasks.failed && job.owner === page.me.user);
    const most = Math.min(data.total, MOST_SELECTED);
    const subjects = (action) =>
      action === "clear" ? queued.filter((job) => job.tasks.in_error) : queued;
    return h(
      "div.tools.selection",
      { key: "selection", role: "group", "aria-label": "Selected jobs" },
      h("strong", `${count(jobs.length)} selected`),
      Object.entries(ACTIONS).map(
        ([action, text]) =>
          subjects(action).length > 0 &&
          button(text, () => actOn(subjects(action), action), {
            class: action === "delete" && "danger",
          }),
      ),
      failed.length > 0 && button("Retry", () => page.act(() => retry(failed))),
      jobs.length < most &&
        button(
          `Select ${most < data.total ? "the newest" : "all"} ${count(most)}`,
          () => page.act(selectAll),
          { class: "plain" },
        ),
      button("Select none", () => select(jobs, false), { class: "plain" }),
    );
  }

  function sortable(sort, column) {
    const isSorted = (asked("sort") || "id") === sort;
    const isAscending = asked("order") === "asc";
    const nextAscends = isSorted ? !isAscending : ["name", "owner", "state"].includes(sort);
    const head = button(column.title, () => filter({ sort, order: nextAscends ? "asc" : "" }));
    return { ...column, head, sorted: isSorted && (isAscending ? "ascending" : "descending") };
  }

  function checkbox(label, jobs) {
    const chosen = jobs.filter((job) => selected.has(job.id)).length;
    return h("input", {
      type: "checkbox",
      "aria-label": label,
      checked: chosen === jobs.length,
      indeterminate: chosen > 0 && chosen < jobs.length,
      onchange: (event) => select(jobs, event.target.checked),
    });
  }

  function jobTable() {
    const where = (job) => {
      if (job.is_array) return taskBar(job.tasks);
      return job.cause && job.state === "failed"
        ? outcome(job.cause)
        : job.host && link(hostAddress(job.host), job.host);
    };
    const columns = [
      page.mayChange && {
        class: "check",
        head: checkbox("Select this page", data.jobs),
        cell: (job) => checkbox(`Select job ${job.id}`, [job]),
      },
      sortable("id", { title: "Id", class: "id", cell: (job) => job.id }),
      sortable("name", {
        title: "Name",
        class: "name",
        cell: (job) => link(jobAddress(job.id), job.name),
      }),
      asked("user") &&
        sortable("owner", { title: "User", class: "wide", cell: (job) => job.owner }),
      sortable("state", { title: "State", cell: (job) => stateBadge(job.state) }),
      { title: "Progress or host", class: "wide", cell: where },
      sortable("slots", { title: "Request", class: "wide muted", cell: request }),
      sortable("started_at", { title: "Time", class: "wide nowrap", cell: timing }),
      sortable("ended_at", {
        title: "Ended",
        class: "wide nowrap muted",
        cell: (job) => job.ended_at && moment(job.ended_at),
      }),
    ].filter(Boolean);
    const range = `${count(data.position + 1)}–${count(data.position + data.jobs.length)} of ${count(data.total)}`;
    return [
      table(columns, data.jobs, (job) => job.id),
      h(
        "div.tools.pager",
        h("span.muted", range),
        asked("cursor") && button("First page", () => filter({})),
        data.next && button("Next page", () => page.setQuery({ cursor: data.next })),
      ),
    ];
  }

  function nothing() {
    if (asked("search") || asked("state") || asked("cursor")) {
      return empty(
        "No job matches.",
        button("Clear the filters", () => filter({ search: "", state: "" })),
      );
    }
    const advice = [
      link("#/submit", "Submit a script"),
      ", or try ",
      h("code", "qsub -b y hostname"),
      " at the shell.",
    ];
    return empty(asked("user") ? "There are no jobs yet." : "You have no jobs yet.", advice);
  }

  function render() {
    const all = Object.values(data.states).reduce((sum, each) => sum + each, 0);
    const states = STATES.filter((state) => data.states[state] || state === asked("state"));
    const labels = states.map((state) => [
      state,
      `${outcome(state)} ${count(data.states[state] ?? 0)}`,
    ]);
    const users = { "": "Mine", "*": "Everybody's" };
    if (!(asked("user") in users)) users[asked("user")] = asked("user");
    const oninput = (event) => filter({ search: event.target.value }, true);
    return [
      heading(
        "Jobs",
        choices("Whose", users, asked("user"), (user) => filter({ user })),
      ),
      h(
        "div.tools.filters",
        { key: "filters" },
        h("input", {
          type: "search",
          maxlength: 200,
          placeholder: "Search by id, name, user or host",
          "aria-label": "Search jobs",
          value: asked("search"),
          oninput,
        }),
        choices(
          "State",
          { "": `all ${count(all)}`, ...Object.fromEntries(labels) },
          asked("state"),
          (state) => filter({ state }),
        ),
      ),
      h("section.card", data.jobs.length ? jobTable() : nothing()),
      selected.size > 0 && selectionBar(),
    ];
  }

  return { title: "Jobs", load, changed, render };
}
