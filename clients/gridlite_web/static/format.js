// Numbers, sizes and times, as people read them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const DAY = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  month: "short",
  day: "numeric",
});
const CLOCK = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});

export const now = () => Date.now() / 1000;
export const count = (number) => WHOLE.format(number);
export const decimal = (number) =>
  (number >= 100 ? WHOLE : SHORT).format(Math.round(number * 100) / 100);
export const percent = (fraction) => `${Math.round(fraction * 100)}%`;
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clock = (seconds) => CLOCK.format(seconds * 1000);
export const day = (seconds) => DAY.format(seconds * 1000);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.max(0, Math.min(5, Math.floor(Math.log(bytes || 1) / Math.log(1024))));
  return `${decimal(bytes / 1024 ** power)} ${units[power]}`;
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const two = (large, name, small, other) => {
    const rest = Math.floor((whole % large) / small);
    return `${Math.floor(whole / large)} ${name}${rest ? ` ${rest} ${other}` : ""}`;
  };
  if (whole < 60) return `${whole} s`;
  if (whole < 600) return two(60, "min", 1, "s");
  if (whole < 3600) return `${Math.floor(whole / 60)} min`;
  return whole < 86400 ? two(3600, "h", 60, "min") : two(86400, "d", 3600, "h");
}

export function moment(seconds) {
  if (seconds > 8e12) return "the far future";
  if (Math.abs(seconds - now()) > 300 * 86400) return new Date(seconds * 1000).toLocaleDateString();
  return day(seconds) === day(now()) ? clock(seconds) : `${day(seconds)}, ${clock(seconds)}`;
}

export function someOf(names, shown = 4) {
  const listed = names.slice(0, shown).join(", ");
  return names.length > shown ? `${listed} and ${count(names.length - shown)} more` : listed;
}

export function request(job) {
  return [
    counted(job.slots, "slot"),
    job.memory && size(job.memory),
    job.gpus && counted(job.gpus, "GPU"),
    job.time_limit && duration(job.time_limit),
  ]
    .filter(Boolean)
    .join(" · ");
}

const OUTCOMES = {
  memory: "out of memory",
  time: "out of time",
  lost: "lost with its host",
  "not-started": "could not start",
  error: "in error",
};

export function outcome(cause) {
  return OUTCOMES[cause] ?? cause.replace("exit-", "exited with ");
}
