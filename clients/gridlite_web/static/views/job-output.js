// A task's output, which grows as it is written.

import { get } from "../api.js";
import { h } from "../dom.js";
import { card, choices, empty, errorText } from "../parts.js";

const KEPT_BYTES = 128 * 1024;
const STREAMS = { stdout: "stdout", stderr: "stderr" };
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour codes begin with ESC
const TERMINAL_CODES = /\x1b\[[0-9;?]*[ -/]*[@-~]/g;

/** As a terminal would leave it: a progress bar shows only its last state. */
function asOnTerminal(text) {
  const lines = text.replace(TERMINAL_CODES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

export function outputPanel(page, jobPath) {
  let file = {};
  let followsEnd = true;
  let usualStream = "stdout";
  const stream = () =>
    Object.keys(STREAMS).find((each) => each === page.query.get("stream")) ?? usualStream;
  const blank = (task) => ({ task, stream: stream(), text: "", next: -KEPT_BYTES, isCut: false });

  async function load(task, usual) {
    if (!file.task) usualStream = usual;
    if (file.task !== task || file.stream !== stream()) {
      file = blank(task);
      followsEnd = true;
    }
    if (file.isComplete) return;
    try {
      // A job that writes faster than this reads is caught up with by skipping to the end.
      if ((await readOn()) > KEPT_BYTES) {
        file = blank(task);
        await readOn();
      }
    } catch (error) {
      if (error.isPassing || error.code === "unauthenticated") throw error;
      file.error = error;
    }
  }

  async function readOn() {
    const { task, next } = file;
    const part = await get(`${jobPath}/output`, { task, stream: file.stream, offset: next });
    Object.assign(file, {
      path: part.path,
      exists: part.text !== null,
      error: null,
      isOver: part.is_over,
    });
    if (part.text === null) return 0;
    const text = (part.next < next ? "" : file.text) + part.text;
    file.isCut ||= text.length > KEPT_BYTES || (next < 0 && part.next > KEPT_BYTES);
    Object.assign(file, {
      text: text.slice(-KEPT_BYTES),
      next: part.next,
      isComplete: part.is_over && !part.text,
    });
    file.shown = asOnTerminal(file.text);
    return next < 0 ? 0 : part.next - next;
  }

  function body() {
    if (file.error) return empty("It cannot be read.", errorText(file.error));
    if (!file.path)
      return empty(
        "There is no output yet.",
        file.isOver ? "It never ran." : "It appears here once the job starts.",
      );
    if (!file.exists) return empty("There is no such file.", h("code", file.path));
    const onscroll = ({ target }) => {
      followsEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 30;
    };
    const updated = (node) => followsEnd && node.scrollTo(0, node.scrollHeight);
    const text = file.shown || (file.isOver ? "(empty)" : "(nothing yet)");
    return [
      h(
        "pre.output",
        { tabindex: 0, role: "region", "aria-label": "Its output", onscroll, updated },
        text,
      ),
      h(
        "p.muted.small",
        file.isCut && ["The end (", h("code", "gridlite logs"), " prints it all) of "],
        h("code", file.path),
      ),
    ];
  }

  function render(isArray) {
    const choice = choices("Stream", STREAMS, stream(), (value) =>
      page.setQuery({ stream: value }, true),
    );
    return card(
      "Output",
      h("div.tools", isArray && h("span.muted", `task ${file.task}`), choice),
      body(),
    );
  }

  return { load, render };
}
