import { getAll } from "../api.js";
import { h } from "../dom.js";
import { clock, count, counted, day, duration, moment, now, someOf } from "../format.js";
import { card, choices, empty, heading, legend } from "../parts.js";

const SPANS = { 86400: "Day", 604800: "Week", 2592000: "Month" };
const ROWS_SHOWN = 200;

function ofReservation(each) {
  const slots = each.slots.reduce((sum, place) => sum + place.slots, 0);
  const hosts = [...new Set(each.slots.map((place) => place.host))];
  return {
    ...each,
    key: `reservation ${each.id}`,
    tone: each.errors.length ? "failed" : "running",
    title: `Reservation ${each.id}${each.name ? `: ${each.name}` : ""}`,
    details: [
      each.owner,
      `${counted(slots, "slot")} on ${someOf(hosts, 3)}`,
      each.jobs && counted(each.jobs, "job"),
      ...each.errors,
    ],
  };
}

function ofMaintenance(each) {
  const late = each.late_job_count && `${counted(each.late_job_count, "job")} may still run then`;
  return {
    ...each,
    key: `maintenance ${each.id}`,
    tone: "waiting",
    title: `Maintenance ${each.id}${each.reason ? `: ${each.reason}` : ""}`,
    details: [someOf(each.hosts, 3), late],
  };
}

/** Whole hours or local midnights. */
function ticksOf(start, span) {
  const [ticks, date, isDay] = [[], new Date(start * 1000), span <= 86400];
  date.setHours(0, 0, 0, 0);
  while (date / 1000 < start + 0.93 * span) {
    if (date / 1000 > start) ticks.push([date / 1000, (isDay ? clock : day)(date / 1000)]);
    if (isDay) date.setHours(date.getHours() + 3);
    else date.setDate(date.getDate() + (span > 604800 ? 5 : 1));
  }
  return ticks;
}

export function plannedView(page) {
  let entries = [];

  async function load() {
    const [reservations, maintenance] = await Promise.all([
      getAll("reservations", "reservations"),
      getAll("maintenance", "maintenance"),
    ]);
    entries = [...reservations.map(ofReservation), ...maintenance.map(ofMaintenance)];
    entries.sort((one, other) => one.start - other.start);
  }

  function span() {
    if (Object.hasOwn(SPANS, page.query.get("span"))) return Number(page.query.get("span"));
    const reach = Math.max(0, ...entries.map((each) => (each.end ?? each.start) - now()));
    return (
      Object.keys(SPANS)
        .map(Number)
        .find((each) => each > reach) ?? 2592000
    );
  }

  function timeline() {
    const [start, length] = [now(), span()];
    const at = (time) => Math.max(0, Math.min(100, (100 * (time - start)) / length));
    const ticks = ticksOf(start, length);
    const row = (entry) => {
      const [left, right] = [at(entry.start), at(entry.end ?? Infinity)];
      const when = `${moment(entry.start)}, ${entry.end ? `for ${duration(entry.end - entry.start)}` : "until called off"}`;
      const place = { left: `${left}%`, width: `${right - left}%` };
      return h(
        "li",
        { key: entry.key },
        h(
          "div",
          h("b", entry.title),
          h("div.small", when),
          h("div.muted.small", entry.details.filter(Boolean).join(" · ")),
        ),
        h(
          "div.track",
          ticks.map(([time]) => h("span.tick", { style: { left: `${at(time)}%` } })),
          left < 100
            ? h("i", { class: entry.tone, style: place, title: when })
            : h("em.muted.small", "later →"),
        ),
      );
    };
    const labels = ticks.map(([time, text]) =>
      h("span", { style: { left: `${at(time)}%` } }, text),
    );
    return [
      h(
        "ul.timeline",
        h("li.ruler", { "aria-hidden": "true" }, h("div", "From now"), h("div.track", labels)),
        entries.slice(0, ROWS_SHOWN).map(row),
      ),
      entries.length > ROWS_SHOWN &&
        h("p.muted.small", `The next ${ROWS_SHOWN} of ${count(entries.length)}.`),
    ];
  }

  function render() {
    const advice = [
      h("code", "qrsub"),
      " reserves slots for a time, and ",
      h("code", "gridlite maintenance"),
      " has hosts empty by then.",
    ];
    return [
      heading(
        "Planned",
        choices("Span", SPANS, String(span()), (value) => page.setQuery({ span: value })),
      ),
      card(
        "Reservations and maintenance",
        legend([
          ["running", "reservation"],
          ["waiting", "maintenance"],
        ]),
        entries.length ? timeline() : empty("Nothing is planned.", advice),
      ),
    ];
  }

  return { title: "Planned", load, render };
}
