// Why hosts and queues take no jobs, and what a manager can do about it.

import { send } from "./api.js";
import { moment } from "./format.js";
import { button } from "./parts.js";

// The worst first. Each has its words and its tone.
const STATES = {
  down: ["down", "down"],
  not_joined: ["not joined yet", "down"],
  error: ["in error", "error"],
  closed: ["closed", "error"],
  unavailable: ["unavailable", "error"],
  gpus_missing: ["GPUs missing", "error"],
  ambiguous: ["ambiguous", "error"],
  load_alarm: ["overloaded", "waiting"],
  suspend_alarm: ["overloaded", "waiting"],
  maintenance: ["maintenance", "held"],
  calendar_disabled: ["closed by calendar", "held"],
  calendar_suspended: ["suspended by calendar", "held"],
  starting: ["starting", "waiting"],
  stopping: ["stopping", "held"],
};
const ORDER = Object.keys(STATES);

export const wordsFor = (state) => STATES[state]?.[0] ?? state;
export const toneOf = (state) => STATES[state]?.[1] ?? "held";
export const rank = (state) => (ORDER.includes(state) ? ORDER.indexOf(state) : ORDER.length);
export const isFault = (state) => ["down", "error"].includes(toneOf(state));

export function worstOf(host) {
  return [...host.conditions].sort((one, other) => rank(one.state) - rank(other.state))[0];
}

export function detailsOf({ state, queue, user, since, reason }) {
  const parts = [
    queue && `in ${queue}`,
    user && `${queue ? "by" : "to"} ${user}`,
    since && `since ${moment(since)}`,
  ];
  const cause = reason ?? (state === "down" && "the master cannot reach its daemon");
  return [parts.filter(Boolean).join(" "), cause].filter(Boolean).join(": ");
}

export function queueAction(page, text, queues, action) {
  const path = `queues/${encodeURIComponent(queues)}/${action}`;
  const question =
    action === "disable" && !queues.includes("@") && `Disable ${queues} on all its hosts?`;
  return button(text, () => page.act(() => send("POST", path), question, text), {
    "aria-label": `${text}: ${queues}`,
  });
}

export function hostActions(page, host) {
  if (!page.mayManage) return [];
  const has = (state) => host.conditions.some((each) => each.state === state);
  const action = has("drained") ? "undrain" : "drain";
  const text = has("drained") ? "Undo drain" : "Drain";
  const path = `hosts/${encodeURIComponent(host.name)}/${action}`;
  return [
    has("error") && queueAction(page, "Clear errors", `*@${host.name}`, "clear"),
    button(text, () => page.act(() => send("POST", path)), {
      key: "drain",
      "aria-label": `${text}: ${host.name}`,
    }),
  ];
}
