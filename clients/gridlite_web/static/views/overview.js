import { get } from "../api.js";
import { chart } from "../chart.js";
import { detailsOf, isFault, queueAction, rank, toneOf, wordsFor, worstOf } from "../conditions.js";
import { h } from "../dom.js";
import { count, counted, size, someOf } from "../format.js";
import {
  badge,
  bar,
  card,
  choices,
  empty,
  field,
  heading,
  hostAddress,
  legend,
  link,
  table,
} from "../parts.js";

const PERIODS = { 3600: "Hour", 86400: "Day", 604800: "Week" };
const RESOURCES = [
  ["slots", "Slots", count],
  ["memory", "Memory", size],
  ["gpus", "GPUs", count],
];
const MOST_NAMED_HOSTS = 48;
const CONDITIONS_SHOWN = 6;

export function overviewView(page) {
  let cluster;
  let trend;
  let mine;
  const wanted = { slots: "1", memory: "", gpus: "" };
  const period = () => (page.query.get("period") in PERIODS ? page.query.get("period") : "3600");

  async function load() {
    [cluster, trend, mine] = await Promise.all([
      get("cluster"),
      get("cluster/trend", { seconds: period() }),
      get("jobs", { limit: 1 }),
    ]);
  }

  function health() {
    const { hosts, jobs, pools, trouble } = cluster;
    const failing = pools.find((pool) => pool.error);
    const faulty = hosts.filter((host) =>
      host.conditions.some((each) => isFault(each.state)),
    ).length;
    let [tone, text] = ["succeeded", "All is well"];
    if (trouble) [tone, text] = ["failed", `The master is in trouble: ${trouble}`];
    else if (faulty) [tone, text] = ["failed", `${counted(faulty, "host")} in need of attention`];
    else if (failing) [tone, text] = ["failed", `The pool ${failing.name}: ${failing.error}`];
    else if (!hosts.length && !pools.length) [tone, text] = ["held", "There are no hosts"];
    const jobsIn = (states, counts, query) =>
      states
        .filter((state, at) => counts[state] || at < 2)
        .map((state) =>
          link(
            `#/jobs?state=${state}${query}`,
            h("b", count(counts[state] ?? 0)),
            state === "error" ? " in error" : ` ${state}`,
          ),
        );
    return h(
      "section.card.health",
      { "aria-label": "Health" },
      h("div.verdict", { class: tone }, h("i"), h("strong", text)),
      h(
        "div.counts",
        h("span.muted", "All jobs"),
        jobsIn(["running", "waiting", "held"], jobs, "&user=*"),
      ),
      h(
        "div.counts",
        h("span.muted", "Yours"),
        jobsIn(["running", "waiting", "error", "failed"], mine.states, ""),
      ),
    );
  }

  function resourceCard([name, title, show]) {
    const { total, used, free, waiting } = cluster[name];
    const past = trend[name];
    if (name === "gpus" && !total && !waiting && !past.total.some(Boolean)) return null;
    const capacity = Math.max(total, ...past.total, ...past.used);
    const demand = Math.max(...past.used.map((each, at) => each + past.waiting[at]), 0);
    return card(
      title,
      h("span.muted", `${show(free)} free`),
      h("p.figure", h("b", show(used)), h("span.muted", ` of ${show(total)} in use`)),
      bar(total, [["running", used]], `${title} in use`),
      chart({
        label: `${title} in use and waited for, over time`,
        times: trend.time,
        gap: 4 * trend.step,
        // A long backlog would flatten all else.
        top: capacity ? Math.max(capacity, Math.min(demand, 2 * capacity)) : demand,
        show,
        layers: [
          { name: "in use", tone: "running", values: past.used },
          { name: "waiting", tone: "waiting", values: past.waiting, base: past.used },
          { name: "of", tone: "limit", values: past.total, line: true },
        ],
      }),
      legend([
        ["running", "in use"],
        ["waiting", `${show(waiting)} waited for`],
        ["limit", "capacity"],
      ]),
    );
  }

  function roomCard() {
    const [slots, memory, gpus] = [
      Number(wanted.slots) || 1,
      wanted.memory * 2 ** 30,
      Number(wanted.gpus),
    ];
    const ever = cluster.hosts.filter(
      (host) => host.slots >= slots && host.memory >= memory && host.gpus >= gpus,
    );
    const free = ever.filter(
      (host) =>
        host.free_slots >= slots &&
        host.memory - Math.max(host.held_memory, host.used_memory) >= memory &&
        host.gpus - host.used_gpus >= gpus,
    );
    const growing = cluster.pools.find(
      (pool) =>
        pool.can_grow &&
        pool.slots >= slots &&
        (pool.memory ?? memory) >= memory &&
        pool.gpus >= gpus,
    );
    let answer = [badge("failed", "No"), " No single host is that large."];
    if (free.length)
      answer = [
        badge("succeeded", "Yes"),
        ` On ${someOf(
          free.map((host) => host.name),
          3,
        )}.`,
      ];
    else if (growing)
      answer = [
        badge("waiting", "Not now"),
        ` The pool ${growing.name} could start a host for it.`,
      ];
    else if (ever.length)
      answer = [
        badge("waiting", "Not now"),
        ` ${counted(ever.length, "host")} could take it later.`,
      ];
    const input = (name, label) => {
      const oninput = (event) => {
        wanted[name] = event.target.value;
        page.redraw();
      };
      return field(
        label,
        h("input", { inputmode: "decimal", placeholder: "0", value: wanted[name], oninput }),
      );
    };
    return card(
      "Is there room?",
      null,
      h("div.fields", input("slots", "Slots"), input("memory", "GiB"), input("gpus", "GPUs")),
      h("p.answer", { "aria-live": "polite" }, answer),
      h(
        "p.muted.small",
        "Quotas and other jobs count too. ",
        link("#/submit", "Submit"),
        " checks a whole request.",
      ),
    );
  }

  function queuesCard() {
    const conditions = cluster.hosts.flatMap((host) => host.conditions);
    const has = (name, state) =>
      conditions.some((each) => each.queue === name && each.state === state);
    const actions = ({ name, open_hosts }) => [
      has(name, "error") && queueAction(page, "Clear", name, "clear"),
      has(name, "disabled") && queueAction(page, "Enable", name, "enable"),
      open_hosts > 0 && queueAction(page, "Disable", name, "disable"),
    ];
    const use = (queue) => `${count(queue.used)}/${count(queue.slots)}`;
    const columns = [
      { title: "Queue", cell: (queue) => queue.name },
      {
        title: "Slots",
        cell: (queue) =>
          h("div.measure", bar(queue.slots, [["running", queue.used]], use(queue)), use(queue)),
      },
      {
        title: "Hosts open",
        class: "number wide",
        cell: (queue) => `${queue.open_hosts}/${queue.hosts}`,
      },
      ...(page.mayManage ? [{ title: "Action", class: "actions", cell: actions }] : []),
    ];
    const advice = ["A manager adds one with ", h("code", "qconf -aq"), "."];
    const { queues } = cluster;
    return card(
      "Queues",
      null,
      queues.length ? table(columns, queues, (q) => q.name) : empty("No queues.", advice),
    );
  }

  function hostsCard() {
    const { hosts } = cluster;
    if (!hosts.length) {
      const advice = [
        "Add one with ",
        h("code", "gridlite join"),
        ", or let ",
        h("code", "gridlite scale"),
        " start them.",
      ];
      const next = cluster.pools.length ? "A pool starts one when a job waits for it." : advice;
      return card("Hosts", null, empty("No host runs jobs just now.", next));
    }
    const isNamed = hosts.length <= MOST_NAMED_HOSTS;
    return card(
      "Hosts",
      link(
        "#/hosts",
        `${count(hosts.filter((host) => host.is_up).length)} of ${count(hosts.length)} up`,
      ),
      h(
        "div.map",
        { class: isNamed && "named" },
        hosts.map((host) => hostTile(host, isNamed)),
      ),
      legend([
        ["idle", "idle"],
        ["running", "busy"],
        ["held", "closed"],
        ["waiting", "overloaded"],
        ["failed", "down or in error"],
      ]),
      conditionList(hosts),
    );
  }

  return {
    title: "Overview",
    load,
    render: () => [
      heading(
        "Overview",
        choices("Period", PERIODS, period(), (value) => page.setQuery({ period: value })),
      ),
      health(),
      h("div.columns", RESOURCES.map(resourceCard)),
      h("div.split", hostsCard(), h("div.stack", roomCard(), queuesCard())),
    ],
  };
}

function hostTile(host, isNamed) {
  const worst = worstOf(host);
  const use = `${host.used_slots}/${host.slots}`;
  const words = worst ? wordsFor(worst.state) : `${use} slots`;
  const title = `${host.name}: ${words}${worst ? ` (${detailsOf(worst)})` : ""}`;
  const props = {
    key: host.name,
    href: hostAddress(host.name),
    class: worst ? `marked ${toneOf(worst.state)}` : null,
    style: { "--used": `${Math.round((100 * host.used_slots) / (host.slots || 1))}%` },
    title,
    // With a thousand, the keyboard's way is the list of hosts.
    tabindex: isNamed ? null : -1,
  };
  return h("a", props, isNamed && [h("b", host.name), h("span", words)]);
}

function conditionList(hosts) {
  const groups = new Map();
  for (const host of hosts) {
    for (const condition of host.conditions) {
      const key = [condition.state, condition.queue, condition.user, condition.reason].join("\n");
      if (!groups.has(key)) groups.set(key, { condition, names: [] });
      groups.get(key).names.push(host.name);
    }
  }
  const sorted = [...groups.values()].sort(
    (one, other) => rank(one.condition.state) - rank(other.condition.state),
  );
  const rows = sorted
    .slice(0, CONDITIONS_SHOWN)
    .map(({ condition, names }) =>
      h(
        "li",
        badge(toneOf(condition.state), wordsFor(condition.state)),
        h(
          "span",
          link(names[1] ? "#/hosts?show=closed" : hostAddress(names[0]), someOf(names, 3)),
          " ",
          h("span.muted", detailsOf(condition)),
        ),
      ),
    );
  const more = sorted.length > CONDITIONS_SHOWN && h("li", link("#/hosts?show=closed", "And more"));
  return rows.length > 0 && h("ul.conditions", rows, more);
}
