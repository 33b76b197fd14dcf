// One capsule: its lesson, its metrics, its relations and its evidence.

import { href } from "../address.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { badge, banner, byline, details, section, stateBadge } from "../parts.js";
import { outcomesPicture, story } from "../pictures/evidence.js";
import { metricsPicture } from "../pictures/metrics.js";
import { relationsPicture } from "../pictures/relations.js";
import { text } from "../text.js";
import { plural } from "../words.js";

export async function capsule({ id, scope }) {
  const card = await call("capsule", { id, scope });
  const element = h(
    ".stack",
    lesson(card),
    section("Metrics", metricsPicture(card.metrics)),
    h(
      ".columns",
      section("Evidence", outcomesPicture(card), story(card)),
      section("Relations", relationsPicture(card)),
    ),
  );
  return { title: "Capsule", element };
}

function lesson({ capsule: record, next }) {
  const toReview = () => h("a", { href: href("review", { kind: "capsule" }) }, "Review");
  const unseen = record.unseen_counterexamples;
  return h(
    "article.card.stack",
    h(
      ".row",
      stateBadge(record.status),
      record.is_policy && badge("by policy", "warn"),
      byline(`${record.capsule_class} ${record.knowledge_kind}`, record.id),
    ),
    h(".stack.tight", text(record.name, "h1"), text(record.summary)),
    details({
      When: record.when_to_apply,
      Do: record.what_worked,
      Because: record.why_it_works,
      "Fails when": record.failure_conditions,
      Scenarios: record.bound_scenarios.join(", "),
      Skills: record.target_skills.join(", "),
      Tags: record.tags.join(", "),
      Sources: record.source_refs.join(", "),
    }),
    unseen > 0 &&
      banner("bad", "Challenged", `${plural(unseen, "outcome")} against it to review.`, toReview()),
    record.status === "validated" &&
      !record.is_current &&
      banner(
        "warn",
        "Unconfirmed",
        "It stays out of current search until you confirm its successes.",
        toReview(),
      ),
    next?.missing.length > 0 &&
      banner("capsule", `To become ${next.status}`, `It needs ${next.missing.join("; ")}.`),
  );
}
