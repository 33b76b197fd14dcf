// A fact or a capsule as one row of a list.

import { recordHref } from "../address.js";
import { h } from "../dom.js";
import { badge, byline, stateBadge } from "../parts.js";
import { phrase, text } from "../text.js";
import { day, plural } from "../words.js";

/** `aside` goes at the end of the row. */
export function recordRow(record, { aside, withScope }) {
  const isFact = record.kind === "fact";
  const scope = withScope && record.scope.name;
  const address = isFact
    ? recordHref("fact", record.memory_id, record.scope)
    : recordHref("capsule", record.id, record.scope);
  return h(
    "li",
    h(
      "a.record",
      { href: address },
      h(".stack.tight", (isFact ? fact : capsule)(record, scope)),
      aside,
    ),
  );
}

function fact(record, scope) {
  return [
    text(record.fact),
    h(
      ".row",
      record.lifecycle_state !== "VALIDATED_CURRENT" && stateBadge(record.lifecycle_state),
      record.freshness === "unchecked" && badge("source not checked", "warn"),
      record.paths && h("small", "for ", phrase(record.paths.join(", "))),
      record.outdated_by && badge(`probably outdated by ${record.outdated_by.slice(0, 8)}`, "warn"),
      record.repeats && badge(plural(record.repeats, "other wording"), "info"),
      byline(
        record.source_provenance.source_ref,
        day(record.source_timestamp ?? record.created_at),
        scope,
      ),
    ),
  ];
}

function capsule(record, scope) {
  return [
    text(record.summary),
    h(
      ".row",
      record.kind && badge("capsule", "capsule"),
      stateBadge(record.status),
      record.clashes?.map((clash) => badge(`${clash.relation} with ${clash.id}`, "bad")),
      byline(record.name, day(record.created_at), scope),
    ),
  ];
}
