import { get } from "../api.js";
import { h } from "../dom.js";
import { count, decimal, duration, percent } from "../format.js";
import { Paced } from "../paced.js";
import { bar, card, choices, empty, heading, legend, link, table } from "../parts.js";

const PERIODS = { "1d": "Day", "7d": "Week", "30d": "Month", "365d": "Year" };
const GROUPINGS = { user: "User", project: "Project", group: "Group", queue: "Queue" };
const ROWS_SHOWN = 100;

export function usageView(page) {
  let shares = [];
  const report = new Paced();
  const chosen = (name, options, usual) =>
    Object.hasOwn(options, page.query.get(name)) ? page.query.get(name) : usual;
  const [since, by] = [() => chosen("since", PERIODS, "7d"), () => chosen("by", GROUPINGS, "user")];

  // A report reads the whole period's history, so the view does not wait for it.
  function askForReport() {
    const asked = { since: since(), by: by() };
    const fetch = () => get("reports/usage", asked).then((found) => ({ ...found, ...asked }));
    page.later(report.update(JSON.stringify(asked), "", fetch));
  }

  const named = (user) => [
    link(`#/jobs?user=${encodeURIComponent(user)}`, user),
    user === page.me.user && h("span.muted", " (you)"),
  ];

  function reportBody() {
    if (report.value?.since !== since() || report.value.by !== by())
      return h("p.muted", "Adding up the history…");
    const { usage, total } = report.value;
    if (!usage.length)
      return empty(
        "No job has ended in this period.",
        "Choose a longer one, or ",
        link("#/submit", "submit a job"),
        ".",
      );
    const key = by();
    const part = (row) => percent(row.slot_hours / (total.slot_hours || 1));
    const wait = (seconds) => (seconds === null ? "" : duration(seconds));
    const columns = [
      { title: GROUPINGS[key], cell: (row) => (key === "user" ? named(row.user) : row[key]) },
      {
        title: "Part of all",
        class: "grow",
        cell: (row) =>
          h(
            "div.measure",
            bar(total.slot_hours, [["running", row.slot_hours]], part(row)),
            part(row),
          ),
      },
      { title: "Slot-hours", class: "number", cell: (row) => decimal(row.slot_hours) },
      {
        title: "CPU busy",
        class: "number wide",
        cell: (row) => (row.slot_hours ? percent(row.cpu_hours / row.slot_hours) : ""),
      },
      { title: "Runs", class: "number wide", cell: (row) => count(row.runs) },
      { title: "Failed", class: "number wide", cell: (row) => count(row.failed) },
      { title: "Median wait", class: "number wide", cell: (row) => wait(row.median_wait_seconds) },
      { title: "95% wait", class: "number wide", cell: (row) => wait(row.p95_wait_seconds) },
    ];
    return [table(columns, usage.slice(0, ROWS_SHOWN), (row) => row[key]), rest(usage)];
  }

  function sharesBody() {
    if (!shares.length)
      return empty("Nobody has run jobs lately.", "Shares show here once somebody does.");
    const most = Math.max(...shares.flatMap((share) => [share.used, share.due]));
    const both = ({ used, due }) =>
      h(
        "div.pair",
        h("div.measure", bar(most, [["running", used]], `had ${percent(used)}`), percent(used)),
        h("div.measure", bar(most, [["limit", due]], `due ${percent(due)}`), percent(due)),
      );
    const standing = ({ used, due }) =>
      used > 1.2 * due
        ? "over: others go first"
        : used < 0.8 * due
          ? "under: goes first"
          : "about even";
    const columns = [
      {
        title: "User",
        cell: (share) => [named(share.user), share.project && h("div.muted.small", share.project)],
      },
      { title: "Had lately, and due", class: "grow", cell: both },
      { title: "Standing", class: "wide nowrap", cell: standing },
      { title: "Slots now", class: "number wide", cell: (share) => count(share.slots) },
    ];
    const shown = shares.filter((share, at) => at < ROWS_SHOWN || share.user === page.me.user);
    return [table(columns, shown, (share) => `${share.project}/${share.user}`), rest(shares)];
  }

  const rest = (rows) =>
    rows.length > ROWS_SHOWN &&
    h("p.muted.small", `The first ${ROWS_SHOWN} of ${count(rows.length)}.`);

  return {
    title: "Usage",
    load: async () => {
      askForReport();
      ({ shares } = await get("reports/shares"));
    },
    render: () => [
      heading("Usage"),
      card(
        "Who has had what",
        h(
          "div.tools",
          choices("Group by", GROUPINGS, by(), (value) => page.setQuery({ by: value })),
          choices("Period", PERIODS, since(), (value) => page.setQuery({ since: value })),
        ),
        reportBody(),
      ),
      card(
        "Fair share",
        legend([
          ["running", "had lately"],
          ["limit", "due"],
        ]),
        sharesBody(),
      ),
    ],
  };
}
