import { get, send } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import {
  badge,
  button,
  card,
  empty,
  errorText,
  facts,
  field,
  heading,
  jobAddress,
  withCode,
} from "../parts.js";

const EXAMPLE = '#!/bin/bash\n#$ -N hello\n#$ -l h_rt=0:10:00\n\necho "Hello from $HOSTNAME"\n';
const DRAFT_KEY = "gridlite.draft";
const TYPING_PAUSE_MS = 400;
const MAX_SCRIPT_BYTES = 8 << 20;
const VERDICTS = {
  starts_now: ["succeeded", "There is room for it now"],
  waits: ["waiting", "It would wait"],
  never_runs: ["failed", "It can never run"],
  refused: ["failed", "It would be refused"],
};

export function submitView(page) {
  const draft = {
    script: EXAMPLE,
    options: "",
    cwd: "",
    ...JSON.parse(sessionStorage.getItem(DRAFT_KEY)),
  };
  let checked = null;
  let isDue = true;
  let isSending = false;
  let timer = 0;
  // A second try after a lost reply has the same key, and so makes no second job.
  let key = null;
  const job = () => ({
    script: draft.script,
    options: draft.options,
    cwd: draft.cwd.trim() || null,
  });

  async function load() {
    if (!isDue || !page.mayChange) return get("me");
    isDue = false;
    try {
      checked = draft.script ? await send("POST", "jobs/check", job()) : null;
    } catch (error) {
      isDue = error.isPassing || error.code === "unauthenticated";
      if (isDue) throw error;
      checked = { verdict: "refused", reasons: [error.message], warnings: [], request: {} };
    }
  }

  function edit(name, value) {
    draft[name] = value;
    key = null;
    if (draft.script.length < 1 << 20) sessionStorage.setItem(DRAFT_KEY, JSON.stringify(draft));
    clearTimeout(timer);
    timer = setTimeout(() => {
      isDue = true;
      page.refresh();
    }, TYPING_PAUSE_MS);
    page.redraw();
  }

  async function openFile({ target }) {
    const [file] = target.files;
    await page.act(async () => {
      if (file.size > MAX_SCRIPT_BYTES) throw new Error("a script may have 8 MiB at most");
      // As an editor would: without a byte order mark, and with the line ends that a shell needs.
      const text = (await file.text()).replace(/\r\n?/g, "\n");
      if (/[\0\ufffd]/.test(text)) throw new Error(`${file.name} is not text in UTF-8`);
      edit("script", text);
      return {};
    });
    target.value = "";
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const made = await page.act(() => send("POST", "jobs", job(), { "Idempotency-Key": key }));
    isSending = false;
    if (made) location.hash = jobAddress(made.id);
  }

  function verdict() {
    if (!checked) return empty("There is no script yet.", "Type one, or open a file.");
    const [tone, words] = VERDICTS[checked.verdict];
    const list = (lines, kind) =>
      lines.length > 0 &&
      h(
        "ul.reasons",
        { class: kind },
        lines.map((line) => h("li", withCode(sentence(line)))),
      );
    const request = Object.entries(checked.request);
    return [
      h("p", badge(tone, words)),
      list(checked.reasons),
      list(checked.warnings, "warnings"),
      facts(request),
    ];
  }

  function form() {
    const bound = (name, props) => ({
      value: draft[name],
      oninput: (event) => edit(name, event.target.value),
      spellcheck: "false",
      autocapitalize: "off",
      ...props,
    });
    const onkeydown = (event) =>
      event.key === "Enter" &&
      (event.ctrlKey || event.metaKey) &&
      event.currentTarget.requestSubmit();
    const pick = (event) => event.target.nextSibling.click();
    return h(
      "form.card.stack",
      { onsubmit, onkeydown },
      field(
        ["Script. Lines that begin with ", h("code", "#$"), " are options."],
        h("textarea", bound("script", { rows: 16, required: true, wrap: "off" })),
      ),
      h(
        "div.fields",
        field(
          "More options of qsub",
          h("input", bound("options", { placeholder: "-pe smp 4 -l m_mem_free=2G" })),
        ),
        field("Folder to run in", h("input", bound("cwd", { placeholder: page.me.home }))),
      ),
      h(
        "div.tools",
        h("button.primary", { title: "Ctrl+Enter" }, "Submit"),
        button("Open a file…", pick),
        h("input", { type: "file", hidden: true, onchange: openFile }),
      ),
    );
  }

  function render() {
    if (!page.mayChange) {
      const hint = errorText({ message: "`gridlite web login` makes one that can submit." });
      return [heading("Submit"), h("section.card", empty("This login is read-only.", hint))];
    }
    return [
      heading("Submit"),
      h(
        "div.split",
        form(),
        card("Checked as you type", null, h("div", { "aria-live": "polite" }, verdict())),
      ),
    ];
  }

  return { title: "Submit", load, render };
}
