// One fact: what it says, where it came from, and every revision of it and of those it replaced.

import { go, recordHref, reload } from "../address.js";
import { call } from "../api.js";
import { askText } from "../dialogs.js";
import { differences } from "../differences.js";
import { h } from "../dom.js";
import { badge, button, details, section, stateBadge } from "../parts.js";
import { timeline } from "../pictures/timeline.js";
import { text } from "../text.js";
import { toast } from "../toast.js";
import { contributor, moment, plural, spaced, state } from "../words.js";

const ACTIONS = {
  approve: { label: "Approve", key: "a", done: "Approved" },
  reverify: { label: "Still true", key: "a", done: "Confirmed" },
  replace: { label: "Edit", key: "e", done: "Replaced" },
  reject: { label: "Reject", key: "x", done: "Rejected" },
  retire: { label: "Retire", key: "x", done: "Retired" },
  undo: { label: "Undo the last decision", key: "u", done: "Undone" },
};
const OFFERED = {
  CANDIDATE: ["approve", "reject"],
  VALIDATED_CURRENT: ["replace", "retire"],
  STALE: ["reverify", "replace", "retire"],
};
const DECISIONS = {
  REVERIFY: ["Confirmed", "good"],
  ACCEPT: ["Accepted", "good"],
  REPLACE: ["Replaced", "good"],
  REJECT: ["Rejected", "bad"],
  REVOKE: ["Retired", "muted"],
  UNDO: ["Undone", "warn"],
};

export async function fact({ id }) {
  const { fact: record, revisions } = await call("fact", { id });
  const offered = [
    ...(OFFERED[record.lifecycle_state] ?? []),
    ...(record.decision ? ["undo"] : []),
  ];
  const keys = offered.map((action) => {
    const { label, key } = ACTIONS[action];
    return { keys: [key], does: label, run: () => press(record, action) };
  });
  const heading = h(
    "article.card.stack",
    h(
      ".row",
      stateBadge(record.lifecycle_state),
      record.historical_reason && h("small", `was ${state(record.historical_reason).name}`),
      record.contradiction_state === "UNRESOLVED" && badge("contradicts a current fact", "bad"),
      record.freshness === "unchecked" && badge("source not checked", "warn"),
    ),
    text(record.fact, "h1.large"),
    keys.length > 0 &&
      h(
        ".row",
        keys.map(({ keys: [key], does, run }) => button(does, run, { key })),
      ),
  );
  const entries = revisions.map((revision, index) =>
    entry(revision, revisions.slice(index + 1), record),
  );
  return {
    title: "Fact",
    element: h(
      ".stack",
      heading,
      h(".columns", section("Timeline", timeline(entries)), section("Details", about(record))),
    ),
    keys,
  };
}

function press(record, action) {
  async function decide(words) {
    const request = { id: record.memory_id, revision: record.revision, action, text: words };
    const written = await call("fact/act", request);
    toast(
      written.status === "OK" ? "good" : "warn",
      written.status === "OK" ? ACTIONS[action].done : "That is already stored.",
    );
    if (written.id === record.memory_id) reload();
    else go("fact", { id: written.id });
  }
  if (action !== "replace") return decide();
  askText(
    { title: "New wording", hint: "The old wording stays in the history.", initial: record.fact },
    decide,
  );
}

function entry(revision, earlier, inView) {
  const { decision, memory_id: id } = revision;
  const parent = earlier.find((other) => other.memory_id === id);
  const [title, tone] = happening(revision, parent);
  const before = earlier[0]?.fact;
  const address = id !== inView.memory_id && recordHref("fact", id, revision.scope);
  return {
    title,
    tone,
    at: revision.created_at,
    origin: [
      contributor(decision?.by ?? revision.contribution_origin),
      `revision ${revision.revision}`,
      address && h("a", { href: address }, id.slice(0, 8)),
    ],
    body: [
      !parent && text(before ? differences(before, revision.fact).after : revision.fact),
      decision?.reason && text(decision.reason, "p.quiet"),
    ],
  };
}

function happening(revision, parent) {
  const isProposal = (each) => each?.verified_by === "UNVERIFIED";
  if (!revision.decision) return isProposal(revision) ? ["Proposed", "info"] : ["Stored", "good"];
  const { mode } = revision.decision;
  if (mode === "REVERIFY" && isProposal(revision)) return ["Proposed", "info"];
  return mode === "REVERIFY" && (!parent || isProposal(parent)) ? ["Approved", "good"] : DECISIONS[mode];
}

function about(record) {
  const { freshness_policy: policy, source_provenance: source } = record;
  const link = (id) => id && h("a", { href: recordHref("fact", id, record.scope) }, id.slice(0, 8));
  const expiry = {
    ttl: () => `${duration(policy.ttl_seconds)} after it is verified`,
    on_change: () => `when ${policy.anchor ? "its passage in " : ""}${policy.recheck_ref} changes`,
  };
  return details({
    Source: source.source_ref,
    From: contributor(record.contribution_origin),
    Verified:
      record.last_verified_at &&
      `${moment(record.last_verified_at)}, by ${spaced(record.verified_by)}`,
    "Goes stale": expiry[policy.kind]?.(),
    Passage: policy.anchor,
    Scope: record.scope.name,
    "Applies to": record.paths?.join(", "),
    Type: spaced(record.memory_type),
    Tags: record.tags.join(", "),
    Replaces: link(record.supersedes[0]),
    "Replaced by": link(record.replaced_by),
    Id: h("code.text", record.memory_id),
  });
}

function duration(seconds) {
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
    ["second", 1],
  ];
  const [unit, length] = units.find(([, each]) => seconds % each === 0);
  return plural(seconds / length, unit);
}
