// What a capsule stands on: its outcomes at a glance, then the whole story.

import { h } from "../dom.js";
import { text } from "../text.js";
import { actor, capital, day } from "../words.js";
import { legend } from "./bars.js";
import { timeline } from "./timeline.js";

const OUTCOMES = {
  application_success: { name: "succeeded", tone: "good", place: "above" },
  application_neutral: { name: "neutral", tone: "muted", place: "level" },
  application_failure: { name: "failed", tone: "warn", place: "below" },
  counterexample: { name: "counted against it", tone: "bad", place: "below" },
};
const OUTCOMES_SHOWN = 60;

export function outcomesPicture({ events, dismissed }) {
  const outcomes = events.filter((event) => event.event_type in OUTCOMES);
  if (!outcomes.length) return h("small", "No outcome has been recorded yet.");
  const mark = (event) => {
    const { tone, place } = OUTCOMES[event.event_type];
    const look = dismissed.includes(event.id) ? `${place}.dismissed` : place;
    return h(`li.${look}`, { tone, title: `${day(event.created_at)}: ${event.result}` });
  };
  const standing = outcomes.filter((event) => !dismissed.includes(event.id));
  const counts = Object.entries(OUTCOMES).map(([type, outcome]) => ({
    ...outcome,
    value: standing.filter((event) => event.event_type === type).length,
  }));
  return h(
    ".stack.tight",
    h("ol.outcomes", { "aria-hidden": "true" }, outcomes.slice(-OUTCOMES_SHOWN).map(mark)),
    legend(counts),
  );
}

export function story({ events, spores, cases, dismissed }) {
  const observed = (title, item, words) => ({
    title,
    tone: "info",
    at: item.created_at,
    origin: [actor(item.actor), item.id],
    body: text(words),
  });
  const entries = [
    ...spores.map((spore) => observed(`Spore: ${spore.kind}`, spore, spore.statement)),
    ...cases.map((card) => observed("Case card", card, card.result)),
    ...events.map((event) => eventEntry(event, dismissed.includes(event.id))),
  ];
  return timeline(entries.sort((a, b) => Date.parse(a.at) - Date.parse(b.at)).reverse());
}

function eventEntry(event, isDismissed) {
  const type = event.event_type;
  const name = capital(type.replace("application_", "").replace("_", " "));
  const words = {
    link: `${event.context.replaceAll("_", " ")} ${event.result}`,
    narrowing: `${event.context}\n${event.result}`,
    capture: "Written as a candidate",
  }[type];
  return {
    title: isDismissed ? `${name}, dismissed` : name,
    tone: isDismissed ? "muted" : (OUTCOMES[type]?.tone ?? "capsule"),
    at: event.created_at,
    origin: [actor(event.actor), event.context_key, event.source],
    body: text(words ?? event.result),
  };
}
