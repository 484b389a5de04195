import { get } from "../api.js";
import { detailsOf, hostActions, queueAction, toneOf, wordsFor, worstOf } from "../conditions.js";
import { h } from "../dom.js";
import { count, counted, decimal, size } from "../format.js";
import {
  badge,
  bar,
  button,
  card,
  choices,
  empty,
  heading,
  hostAddress,
  jobAddress,
  link,
  stateBadge,
  table,
} from "../parts.js";

const FILTERS = { "": "All", room: "With room", closed: "Down or closed" };
const HOSTS_AT_ONCE = 100;

const measure = (used, total, show) => {
  const text = `${show(used)} of ${show(total)}`;
  return total > 0 && h("div.measure", bar(total, [["running", used]], text), text);
};
const memoryOf = (host) => measure(Math.max(host.held_memory, host.used_memory), host.memory, size);

function hostBadge(host) {
  const worst = worstOf(host);
  if (worst) return badge(toneOf(worst.state), wordsFor(worst.state));
  return host.used_slots
    ? badge("running", host.free_slots ? "busy" : "full")
    : badge("succeeded", "idle");
}

export function hostsView(page) {
  let hosts = [];
  let shown = HOSTS_AT_ONCE;

  function render() {
    const [search, show] = [page.query.get("search") ?? "", page.query.get("show") ?? ""];
    const found = hosts.filter(
      (host) =>
        host.name.toLowerCase().includes(search.trim().toLowerCase()) &&
        (show !== "room" || host.free_slots) &&
        (show !== "closed" || host.conditions.length),
    );
    const why = (host) => worstOf(host) && h("div.muted.small", detailsOf(worstOf(host)));
    const columns = [
      { title: "Host", cell: (host) => link(hostAddress(host.name), host.name) },
      { title: "State", cell: (host) => [hostBadge(host), why(host)] },
      { title: "Slots", cell: (host) => measure(host.used_slots, host.slots, count) },
      { title: "Memory", class: "wide", cell: memoryOf },
      hosts.some((host) => host.gpus) && {
        title: "GPUs",
        class: "wide",
        cell: (host) => measure(host.used_gpus, host.gpus, count),
      },
      {
        title: "Load",
        class: "number wide",
        cell: (host) => (host.load === null ? "" : decimal(host.load)),
      },
      page.mayManage && {
        title: "Action",
        class: "actions wide",
        cell: (host) => hostActions(page, host),
      },
    ].filter(Boolean);
    const oninput = (event) => page.setQuery({ search: event.target.value }, true);
    const showMore = () => {
      shown += HOSTS_AT_ONCE;
      page.redraw();
    };
    const nothing = hosts.length
      ? empty("No host matches.", link("#/hosts", "Show all hosts"))
      : empty(
          "No host runs jobs just now.",
          "An admin adds one with ",
          h("code", "gridlite join"),
          ".",
        );
    return [
      heading("Hosts", h("span.muted", counted(found.length, "host"))),
      h(
        "div.tools.filters",
        h("input", {
          type: "search",
          placeholder: "Search by name",
          "aria-label": "Search hosts",
          value: search,
          oninput,
        }),
        choices("Show", FILTERS, show, (value) => page.setQuery({ show: value })),
      ),
      h(
        "section.card",
        found.length ? table(columns, found.slice(0, shown), (host) => host.name) : nothing,
        found.length > shown && h("div.tools.pager", button("Show more", showMore)),
      ),
    ];
  }

  return {
    title: "Hosts",
    load: async () => {
      ({ hosts } = await get("cluster"));
    },
    render,
  };
}

export function hostView(page) {
  let data;

  function queuesCard({ queues, host }) {
    const states = ({ queue }) => {
      const own = host.conditions.filter((each) => (each.queue ?? queue) === queue);
      return own.length
        ? own.map(({ state }) => badge(toneOf(state), wordsFor(state)))
        : badge("succeeded", "open");
    };
    const actions = ({ name, state }) => [
      state.includes("E") && queueAction(page, "Clear", name, "clear"),
      state.includes("d")
        ? queueAction(page, "Enable", name, "enable")
        : queueAction(page, "Disable", name, "disable"),
    ];
    const columns = [
      { title: "Queue", cell: (each) => each.queue },
      { title: "State", cell: states },
      { title: "Slots", cell: (each) => measure(each.used, each.slots, count) },
      page.mayManage && { title: "Action", class: "actions", cell: actions },
    ].filter(Boolean);
    return card(
      "Queues",
      null,
      queues.length ? table(columns, queues, (each) => each.name) : empty("It is in no queue."),
    );
  }

  function jobsCard({ jobs }) {
    const columns = [
      {
        title: "Job",
        class: "name",
        cell: ({ job }) => link(jobAddress(job.id), h("span.id", job.id), job.name),
      },
      { title: "User", cell: ({ job }) => job.owner },
      { title: "State", class: "wide", cell: ({ job }) => stateBadge(job.state) },
      { title: "Slots here", class: "number", cell: (each) => each.slots },
    ];
    const nothing = empty("No job runs here.", link("#/submit", "Submit one"));
    return card("Jobs", null, jobs.length ? table(columns, jobs, ({ job }) => job.id) : nothing);
  }

  function render() {
    const { host } = data;
    const conditions = host.conditions.map((each) =>
      h("li", badge(toneOf(each.state), wordsFor(each.state)), h("span", detailsOf(each))),
    );
    const memory = `${size(host.used_memory)} measured, ${size(host.held_memory)} asked for by jobs`;
    const load = host.load === null ? "" : `load ${decimal(host.load)}`;
    return [
      heading(host.name, hostBadge(host), h("div.tools", hostActions(page, host))),
      conditions.length > 0 && card("Why it takes no jobs", null, h("ul.conditions", conditions)),
      h(
        "div.columns",
        card("Slots", h("span.muted", load), measure(host.used_slots, host.slots, count)),
        card("Memory", h("span.muted", memory), memoryOf(host)),
        host.gpus > 0 && card("GPUs", null, measure(host.used_gpus, host.gpus, count)),
      ),
      queuesCard(data),
      jobsCard(data),
    ];
  }

  return {
    title: page.name,
    load: async () => {
      data = await get(`hosts/${encodeURIComponent(page.name)}`);
    },
    render,
  };
}
