// The search form. It searches as the owner types, and lists the latest facts while it is empty.

import { remember } from "../address.js";
import { Refusal, call } from "../api.js";
import { fill, h } from "../dom.js";
import { LIST_KEYS, moveInList } from "../keys.js";
import { banner, checkbox, choices, select } from "../parts.js";
import { capital } from "../words.js";
import { latestFacts } from "./search_latest.js";
import { answer } from "./search_results.js";

const MODES = ["hybrid", "keyword", "semantic", "exact"];
const KINDS = [
  ["", "Facts and capsules"],
  ["fact", "Facts"],
  ["capsule", "Capsules"],
];
const LIMITS = ["10", "25", "100"].map((limit) => [limit, `Top ${limit}`]);
const LABELS = { query: "Query", limit: "Limit", max_tokens: "Tokens" };
const TYPING_PAUSE_MS = 150;

export async function search(params) {
  const results = h(".stack");
  let latestSearch = 0;
  let timer;

  async function run() {
    clearTimeout(timer);
    const searchNumber = ++latestSearch;
    const found = await find(params).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
      const label = LABELS[error.field];
      return banner("bad", null, label ? `${label}: ${error.problem}` : error.message);
    });
    if (searchNumber === latestSearch) fill(results, found);
  }

  function set(name, value, pause = 0) {
    params[name] = value === true ? "1" : value;
    remember("search", params);
    clearTimeout(timer);
    timer = setTimeout(run, pause);
  }

  async function onkeydown(event) {
    if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") await run();
    moveInList(1);
  }

  const toggle = (label, name) => checkbox(label, Boolean(params[name]), (isOn) => set(name, isOn));
  const typed = (name) => (event) => set(name, event.target.value, TYPING_PAUSE_MS);
  const modeNames = MODES.map((mode) => [mode, capital(mode)]);
  const modes = choices("Mode", modeNames, params.mode ?? MODES[0], (mode) => set("mode", mode));
  const form = h(
    "search.stack",
    h("input.query", {
      type: "search",
      dir: "auto",
      placeholder: "Search memory, in any language",
      "aria-label": "Query",
      "data-focus": true,
      value: params.q,
      oninput: typed("q"),
      onkeydown,
    }),
    h(
      ".row.options",
      modes,
      toggle("History", "history"),
      toggle("Strict", "strict"),
      toggle("With user", "with_user"),
      select("Kind", KINDS, params.kind, (kind) => set("kind", kind)),
      select("Limit", LIMITS, params.limit, (limit) => set("limit", limit)),
      h(
        "label.field",
        "Tokens",
        h("input", {
          type: "number",
          min: 1,
          placeholder: "no limit",
          value: params.tokens,
          oninput: typed("tokens"),
        }),
      ),
    ),
  );
  await run();
  return {
    title: "Search",
    element: h(".stack", form, results),
    keys: [
      {
        keys: ["1", "2", "3", "4"],
        does: capital(MODES.join(", ")),
        run: (key) => modes.children[key - 1].click(),
      },
      ...LIST_KEYS,
    ],
  };
}

async function find(params) {
  const shared = {
    scope: params.scope,
    history: Boolean(params.history),
    with_user: Boolean(params.with_user),
  };
  if (!params.q?.trim()) return latestFacts(shared);
  const request = {
    ...shared,
    query: params.q,
    mode: params.mode,
    strict: Boolean(params.strict),
    kind: params.kind || null,
    limit: params.limit,
    max_tokens: params.tokens || null,
  };
  return answer(await call("search", request), request);
}
