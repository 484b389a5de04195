// An array as a map of its tasks, by outcome.

import { h } from "../dom.js";
import { count, outcome } from "../format.js";
import { button, card } from "../parts.js";

const MOST_CELLS = 2000;
const GROUPS_SHOWN = 12;
// Where a cell stands for several tasks, it shows the one that matters most.
const RANKS = ["succeeded", "held", "waiting", "suspended", "running", "error"];
const rankOf = (group) => (group.has_failed ? RANKS.length : RANKS.indexOf(group.outcome));

function toneOf(group) {
  if (!group.has_failed) return group.outcome === "waiting" ? "idle" : group.outcome;
  return (
    { memory: "out-of-memory", time: "out-of-time", deleted: "deleted" }[group.outcome] ?? "failed"
  );
}

export function taskMapCard(page, { array: [first, last, step], groups }, chosen, retry) {
  const size = Math.floor((last - first) / step) + 1;
  const perCell = Math.ceil(size / MOST_CELLS);
  const cellOf = (task) => Math.floor((task - first) / step / perCell);
  const cells = new Array(cellOf(last) + 1).fill(null);
  for (const group of [...groups].sort((one, other) => rankOf(one) - rankOf(other))) {
    for (const [from, to] of group.tasks) {
      for (let at = cellOf(from); at <= cellOf(to); at++) {
        cells[at] = { group, task: Math.max(from, first + at * perCell * step) };
      }
    }
  }
  const choose = (task) => page.setQuery({ task }, true);
  const drawn = cells.map((cell, at) => {
    if (!cell) return null;
    const classes = `${toneOf(cell.group)}${chosen && cellOf(chosen) === at ? " chosen" : ""}`;
    return h("i", {
      class: classes,
      title: `task ${cell.task}: ${outcome(cell.group.outcome)}`,
      onclick: () => choose(cell.task),
    });
  });
  const row = (group) => {
    const words = `${count(group.count)} ${outcome(group.outcome)}`;
    const options = group.retry_options;
    return h(
      "li",
      { key: group.outcome },
      h("i", { class: toneOf(group) }),
      button(words, () => choose(group.tasks[0][0]), {
        class: "plain",
        key: "show",
        title: "Show the first of them",
      }),
      group.has_failed &&
        retry &&
        button(
          options ? `Retry with ${options}` : "Retry",
          () => retry({ only: [group.outcome], options }),
          {
            "aria-label": `Retry ${words}`,
          },
        ),
    );
  };
  const sorted = [...groups].sort(
    (one, other) => one.has_failed - other.has_failed || other.count - one.count,
  );
  const input = h("input", {
    type: "number",
    "aria-label": "Task",
    placeholder: "task",
    min: first,
    max: last,
    step,
    onchange: ({ target }) => target.validity.valid && choose(target.value),
  });
  const severalFailed = groups.filter((group) => group.has_failed).length > 1;
  return card(
    "Tasks",
    h(
      "div.tools",
      chosen &&
        button(`Task ${chosen} ×`, () => choose(""), {
          key: "all",
          "aria-label": "Show the whole array",
        }),
      input,
    ),
    h(
      "div.tasks",
      {
        class: drawn.filter(Boolean).length <= 300 && "few",
        role: "img",
        "aria-label": "Map of the tasks",
      },
      drawn,
    ),
    perCell > 1 &&
      h(
        "p.muted.small",
        `Each square stands for ${count(perCell)} tasks, and shows any that failed.`,
      ),
    h(
      "ul.outcomes",
      sorted.slice(0, GROUPS_SHOWN).map(row),
      retry &&
        severalFailed &&
        h(
          "li",
          button("Retry all that failed", () => retry({ only: ["all"] }), { class: "primary" }),
        ),
    ),
  );
}
