// One item of the inbox, beside the current facts that are most like it.

import { recordHref } from "../address.js";
import { differences } from "../differences.js";
import { fill, h } from "../dom.js";
import { badge, banner, byline, details, section } from "../parts.js";
import { text } from "../text.js";
import { day } from "../words.js";

const KINDS = {
  contradiction: ["Contradiction", "bad"],
  flag: ["Flagged as wrong", "bad"],
  stale: ["Stale fact", "warn"],
  update: ["Probable update", "warn"],
  repeat: ["Probable repeat", "accent"],
  capsule: ["Capsule", "capsule"],
  candidate: ["Candidate", "info"],
};

/** `choose(index)` marks a similar fact, and the words in which the item differs from it. */
export function itemCard(item, { onChoose, footer }) {
  const wording = h("div");
  const similar = item.similar.map((fact, index) => similarFact(fact, index, item.scope, onChoose));

  function choose(chosen) {
    const rival = item.similar[chosen];
    const isCompared = rival && (item.replaces || "replace" in item.actions);
    const marked = isCompared && differences(rival.text, item.text);
    fill(wording, text(marked ? marked.after : item.text, "p.large"));
    similar.forEach((each, index) => each.mark(index === chosen, marked?.before));
  }

  choose(0);
  const beside =
    item.kind === "capsule"
      ? section("Conditions and evidence", details(item.details))
      : section(
          besideTitle(item),
          similar.length
            ? h(
                ".stack.tight",
                { role: "radiogroup" },
                similar.map((each) => each.element),
              )
            : h("small", "This scope has no other current fact."),
        );
  return { element: h(".item.columns", ownSide(item, wording, footer), beside), choose };
}

function besideTitle(item) {
  if (!item.replaces) return "Most similar current facts";
  return item.kind === "candidate" ? "In place of" : "Earlier fact";
}

function ownSide(item, wording, footer) {
  const [name, tone] = KINDS[item.kind];
  const isCapsule = item.kind === "capsule";
  const address = recordHref(isCapsule ? "capsule" : "fact", item.id, item.scope);
  const quoted = (title, content) => h(".stack.tight", h("h2", title), text(content, "blockquote"));
  return h(
    "article.card.stack.own",
    { tone, "aria-label": "The item" },
    h(
      ".row.apart",
      badge(name, tone),
      h("a.quiet", { href: address }, isCapsule ? "Open the capsule" : "History"),
    ),
    wording,
    item.remarks.map((remark) => banner(tone, null, remark)),
    item.new_passage && quoted("The file now says", item.new_passage),
    item.suggestion && quoted("Edit starts from", differences(item.text, item.suggestion).after),
    details({
      Source: item.source,
      "Proposed by": item.proposed_by,
      Date: day(item.date),
      Scope: item.scope.name,
    }),
    footer,
  );
}

function similarFact(fact, index, scope, onChoose) {
  const radio = h("input", { type: "radio", name: "similar", onchange: () => onChoose(index) });
  const wording = h("div");
  const likeness = fact.contradicts
    ? ["contradicts", "bad"]
    : fact.is_close
      ? ["similar", "accent"]
      : ["distant", "muted"];
  const element = h(
    `label.similar.stack.tight${fact.is_close ? "" : ".distant"}`,
    radio,
    wording,
    h(
      ".row",
      h("kbd", index + 1),
      badge(...likeness),
      fact.is_stale && badge("stale", "warn"),
      byline(
        fact.similarity !== null && `cosine ${fact.similarity.toFixed(2)}`,
        fact.source,
        day(fact.date),
        h("a", { href: recordHref("fact", fact.id, scope) }, "History"),
      ),
    ),
  );
  function mark(isChosen, marked) {
    radio.checked = isChosen;
    fill(wording, text((isChosen && marked) || fact.text));
  }
  return { element, mark };
}
