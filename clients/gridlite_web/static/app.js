// Chooses the view for the address, keeps it up to date, and draws what surrounds it.
//
// A view is made from a `Page`. It has a `title`, a `load` that fetches its data, and a `render`.
// It may have `changed`, which is called when only the address's query has changed.

import { get, hasToken, keepToken, logIn } from "./api.js";
import { h, patch } from "./dom.js";
import { clock, now } from "./format.js";
import { button, empty, errorText, heading, link } from "./parts.js";
import { accountView, loginView } from "./views/account.js";
import { hostsView, hostView } from "./views/hosts.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { overviewView } from "./views/overview.js";
import { plannedView } from "./views/planned.js";
import { submitView } from "./views/submit.js";
import { usageView } from "./views/usage.js";

const TABS = {
  "": "Overview",
  jobs: "Jobs",
  submit: "Submit",
  hosts: "Hosts",
  usage: "Usage",
  planned: "Planned",
};
const VIEWS = new Map([
  ["", overviewView],
  ["jobs", jobsView],
  ["jobs/*", jobView],
  ["submit", submitView],
  ["hosts", hostsView],
  ["hosts/*", hostView],
  ["usage", usageView],
  ["planned", plannedView],
  ["account", accountView],
]);
const POLL_MS = 2000;
// A view that is slow to load is refreshed less often.
const POLL_FACTOR = 8;
const NOTICE_MS = 6000;

const state = {
  me: null,
  page: null,
  loginError: null,
  notice: null,
  question: null,
  wantsFocus: false,
};

class Page {
  constructor(path, query) {
    const [section, name] = path.split("/");
    Object.assign(this, { path, query, section, name: name && decoded(name) });
    Object.assign(this, { error: null, loadedAt: 0, isLoading: false, isStale: false, timer: 0 });
    // Counts what the user has done here.
    this.changes = 0;
    this.view = (VIEWS.get(name ? `${section}/*` : section) ?? missingView)(this);
  }

  get me() {
    return state.me;
  }

  get mayChange() {
    return !this.me.login?.read_only;
  }

  get mayManage() {
    return this.mayChange && this.me.role !== "user";
  }

  redraw() {
    draw();
  }

  /** For a `Paced` update that the view does not wait for. A passing error is tried again. */
  later(update) {
    const show = (error) =>
      error.isPassing || error.code === "unauthenticated" || notify(errorText(error), true);
    update.catch(show).then((isNew) => isNew && draw());
  }

  /** Changes the address. What is typed replaces the last entry of the history. */
  setQuery(changes, replace = false) {
    const query = new URLSearchParams(this.query);
    for (const [name, value] of Object.entries(changes)) {
      if (value) query.set(name, value);
      else query.delete(name);
    }
    const address = `#/${this.path}${String(query) && "?"}${query}`;
    history[replace ? "replaceState" : "pushState"](null, "", address);
    route();
  }

  /** Carries out a change, after a question if there is one, and tells what came of it. */
  async act(change, question, answer) {
    if (question && !(await ask(question, answer))) return null;
    let outcome = null;
    try {
      outcome = await change();
      if (outcome.results) notifyOf(outcome.results);
      else if (outcome.warnings?.length) notify(outcome.warnings.join("\n"), true);
    } catch (error) {
      notify(errorText(error), true);
    }
    this.changes++;
    this.refresh();
    return outcome;
  }

  async refresh() {
    clearTimeout(this.timer);
    this.isStale = true;
    if (this.isLoading || this !== state.page) return;
    this.isLoading = true;
    const began = performance.now();
    try {
      while (this.isStale && this === state.page) {
        this.isStale = false;
        state.me ??= await get("me");
        await this.view.load();
      }
      Object.assign(this, { error: null, loadedAt: now() });
    } catch (error) {
      this.error = error;
    }
    this.isLoading = false;
    draw();
    const pause = Math.max(POLL_MS, POLL_FACTOR * (performance.now() - began));
    if (this.error?.code === "unauthenticated") state.me = null;
    else this.timer = setTimeout(() => document.hidden || this.refresh(), Math.min(pause, 30000));
  }
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function missingView() {
  const render = () => [
    heading("Not found"),
    empty("There is no such page.", link("#/", "Go to the overview")),
  ];
  return { title: "Not found", load: () => {}, render };
}

async function route() {
  const secret = location.hash.match(/^#login=(\w*)/)?.[1];
  if (secret !== undefined) await useLink(secret);
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  if (state.page?.path === path && secret === undefined) {
    state.page.query = new URLSearchParams(query);
    state.page.view.changed?.();
  } else {
    state.wantsFocus = Boolean(state.page);
    state.page = new Page(path, new URLSearchParams(query));
    scrollTo(0, 0);
  }
  draw();
  state.page.refresh();
}

async function useLink(secret) {
  // Someone whose login has expired comes back to the view that they were on.
  history.replaceState(null, "", state.page ? `#/${state.page.path}` : "#/");
  Object.assign(state, { me: null, loginError: null });
  try {
    await logIn(secret);
  } catch (error) {
    state.loginError = error;
  }
}

function notify(text, isProblem) {
  const notice = { text, isProblem };
  state.notice = notice;
  if (!isProblem) setTimeout(() => state.notice === notice && dismiss(), NOTICE_MS);
}

function notifyOf(results) {
  const failures = results.filter((each) => each.error);
  const lines = (failures.length ? failures : results).flatMap((each) => each.message.split("\n"));
  const more = lines.length > 3 ? ["and so on"] : [];
  notify(
    [...lines.slice(0, 3), ...more].join("\n") || "There was nothing to change.",
    failures.length > 0,
  );
}

function dismiss() {
  state.notice = null;
  draw();
}

function ask(text, answer) {
  return new Promise((resolve) => {
    state.question = { text, answer, resolve };
    draw();
  });
}

function questionDialog({ text, answer, resolve }) {
  const close = (value) => (event) => event.target.closest("dialog").close(value);
  const onclose = (event) => {
    state.question = null;
    resolve(event.target.returnValue === "yes");
    draw();
  };
  const updated = (dialog) => dialog.open || dialog.returnValue || dialog.showModal();
  return h(
    "dialog",
    { onclose, updated, "aria-label": text },
    h("p", text),
    h(
      "div.tools",
      button("Cancel", close("no")),
      button(answer, close("yes"), { class: "danger" }),
    ),
  );
}

function theme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  return localStorage.getItem("gridlite.theme") ?? system;
}

function header({ section }) {
  const other = theme() === "dark" ? "light" : "dark";
  const switchTheme = () => {
    localStorage.setItem("gridlite.theme", other);
    draw();
  };
  const tab = (path, text) =>
    h("a", { href: `#/${path}`, "aria-current": path === section && "page" }, text);
  return h(
    "header",
    button("Skip to the content", () => document.querySelector("h1")?.focus(), { class: "skip" }),
    h("span.brand", h("img", { src: "static/icon.svg", alt: "" }), "gridlite"),
    state.me &&
      h(
        "nav",
        { "aria-label": "Views" },
        Object.entries(TABS).map(([path, text]) => tab(path, text)),
      ),
    h(
      "div.own",
      button("◐", switchTheme, { class: "plain", "aria-label": `Use the ${other} theme` }),
      state.me && tab("account", state.me.user),
    ),
  );
}

function banner({ error, loadedAt }) {
  const age = loadedAt ? ` This is how things stood at ${clock(loadedAt)}.` : "";
  const again = `The page keeps trying.${age}`;
  let text = [errorText(error), ". ", again];
  if (error.code === "no_server") {
    text = [h("strong", "The web server does not answer. "), "If it is your own, start it with "];
    text.push(h("code", "gridlite web"), ". ", again);
  } else if (error.code === "unavailable" && /master/.test(error.message)) {
    text = [h("strong", "The master is away. "), "Running jobs go on, and no job is lost. "];
    text.push(h("code", "gridlite status"), " shows what is down. ", again);
  }
  return h("div.banner", { role: "alert", key: "banner" }, h("p", text));
}

function content(page) {
  const { error, view } = page;
  if (
    ["unauthenticated", "sign_on"].includes(error?.code) ||
    (error?.code === "denied" && !state.me)
  ) {
    const retry = (token) => {
      keepToken(token);
      state.loginError = null;
      page.refresh();
    };
    return loginView(state.loginError ?? error, hasToken() || Boolean(state.loginError), retry);
  }
  if (error && !error.isPassing) {
    return [heading(view.title), empty(errorText(error), link("#/", "Go to the overview"))];
  }
  const shown = page.loadedAt && state.me ? view.render() : !error && h("p.loading", "Loading…");
  return [error && banner(page), shown];
}

function draw() {
  const { page, notice, question } = state;
  document.documentElement.dataset.theme = theme();
  document.title = `${page.view.title} · gridlite`;
  const shell = h(
    "div",
    header(page),
    h(
      "main",
      { key: page.path, "aria-busy": String(!page.loadedAt && !page.error) },
      content(page),
    ),
    h(
      "div.notices",
      { key: "notices", role: "status" },
      notice &&
        h(
          "div.notice",
          { class: notice.isProblem && "problem" },
          h("p", notice.text),
          button("×", dismiss, { class: "plain", "aria-label": "Dismiss" }),
        ),
    ),
    question && questionDialog(question),
  );
  patch(document.getElementById("app"), shell.children);
  if (state.wantsFocus && page.loadedAt) {
    state.wantsFocus = false;
    document.querySelector("h1")?.focus({ preventScroll: true });
  }
}

addEventListener("hashchange", route);
// Another tab has used a new link.
addEventListener("storage", () => state.page?.refresh());
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (
    event.key === "/" &&
    search &&
    !event.target.matches("input:not([type=checkbox]), textarea")
  ) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener("visibilitychange", () => document.hidden || state.page?.refresh());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
route();
