// The inbox: which part of it is in view. Deciding is in review_session.js.

import { go } from "../address.js";
import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { checkbox, choices, select } from "../parts.js";
import { refreshShell, status } from "../shell.js";
import { number, total } from "../words.js";
import { openReviewSession } from "./review_session.js";

const KINDS = {
  contradiction: "Contradictions",
  flag: "Flagged",
  stale: "Stale",
  update: "Updates",
  capsule: "Capsules",
  candidate: "Candidates",
  repeat: "Repeats",
};
// Counts are fetched once the decisions pause, so that they never hold up the next item.
const RECOUNT_AFTER_MS = 400;

export async function review({ scope, kind = "", source = "", all }) {
  const place = all ? { all_scopes: true } : { scope };
  const filters = h(".row");
  const change = (params) => go("review", { kind, source, all, ...params });
  let timer;

  async function count() {
    const inbox = await call("inbox", place);
    const counted = (name, amount) => [name, h("small", number(amount))];
    const kinds = Object.entries(KINDS)
      .filter(([value]) => inbox.counts[value] || value === kind)
      .map(([value, name]) => [value, counted(name, inbox.counts[value])]);
    const sources = [...new Set([source, ...inbox.sources.map((group) => group.source)])].filter(
      Boolean,
    );
    const sourceOptions = [["", "Every source"], ...sources.map((name) => [name, name])];
    const elsewhere = total(inbox.elsewhere.map((backlog) => backlog.count));
    fill(
      filters,
      kinds.length > 0 &&
        choices("Kind", [["", counted("All", inbox.total)], ...kinds], kind, (value) =>
          change({ kind: value }),
        ),
      (source || sources.length > 1) &&
        h(
          "span.field.source-filter",
          select("Source", sourceOptions, source, (value) => change({ source: value })),
        ),
      status().scopes.length > 1 &&
        checkbox(`All scopes${elsewhere ? ` (+${number(elsewhere)})` : ""}`, Boolean(all), (isOn) =>
          change({ all: isOn && "1" }),
        ),
    );
  }

  function recountSoon() {
    clearTimeout(timer);
    timer = setTimeout(
      () => filters.isConnected && Promise.all([count(), refreshShell()]),
      RECOUNT_AFTER_MS,
    );
  }

  const wanted = { ...place, kind: kind || null, source: source || null };
  const [session] = await Promise.all([openReviewSession(wanted, recountSoon), count()]);
  return {
    title: "Review",
    element: h(".stack", h(".row.apart", h("h1", "Review"), filters), session.element),
    keys: session.keys,
  };
}
