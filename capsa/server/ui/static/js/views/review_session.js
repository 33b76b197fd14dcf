// One pass through the inbox. The server keeps the place and the decisions to undo.

import { go, reload } from "../address.js";
import { call } from "../api.js";
import { askText, confirm } from "../dialogs.js";
import { fill, h } from "../dom.js";
import { button, empty } from "../parts.js";
import { bar } from "../pictures/bars.js";
import { phrase, text } from "../text.js";
import { toast } from "../toast.js";
import { capital, number, plural } from "../words.js";
import { itemCard } from "./review_card.js";

const ACTION_KEYS = { approve: "a", replace: "r", edit: "e", reject: "x" };
// The tab's last session goes on after a look at another page, or a reload.
const LAST = "capsa-review";

export async function openReviewSession(wanted, onDecision) {
  const resume = sessionStorage.getItem(LAST);
  const session = new ReviewSession(await call("review/open", { ...wanted, resume }), onDecision);
  sessionStorage.setItem(LAST, session.state.session);
  return session;
}

class ReviewSession {
  element = h(".stack");
  chosen = 0;
  isBusy = false;

  keys = [
    { keys: ["a"], does: "Approve", run: () => this.press("approve") },
    { keys: ["r"], does: "Approve, and replace the chosen fact", run: () => this.press("replace") },
    { keys: ["e"], does: "Edit", run: () => this.press("edit") },
    { keys: ["x"], does: "Reject", run: () => this.press("reject") },
    { keys: ["1", "2", "3"], does: "Choose a similar fact", run: (key) => this.choose(key - 1) },
    {
      keys: ["j", "k"],
      does: "Choose the next or previous one",
      run: (key) => this.choose(this.chosen + (key === "j" ? 1 : -1)),
    },
    { keys: ["s", "ArrowRight"], does: "Skip", repeats: true, run: () => this.send("skip") },
    { keys: ["b", "ArrowLeft"], does: "Back", repeats: true, run: () => this.send("back") },
    {
      keys: ["A", "X"],
      does: "Approve or reject all from this source",
      run: (key) => this.askAboutSource(key === "A" ? "approve" : "reject"),
    },
    { keys: ["u"], does: "Undo; again to go further back", run: () => this.undo() },
    { keys: ["o"], does: "Open the item's own page", run: () => this.open() },
    { keys: ["n"], does: "Start again, with what has arrived since", run: startAgain },
  ];

  constructor(state, onDecision) {
    this.onDecision = onDecision;
    this.show(state);
  }

  /** Returns what was done, or nothing if the last request is still on its way. */
  async send(command, fields = {}) {
    if (this.isBusy) return null;
    this.isBusy = true;
    const { session, turn } = this.state;
    try {
      const state = await call("review/act", { session, turn, command, ...fields });
      this.show(state);
      if (state.step) this.onDecision();
      return state.step;
    } catch (error) {
      // Someone else may have decided on the item; show whatever is in view now.
      await call("review/look", { session }).then(
        (state) => this.show(state),
        () => {},
      );
      throw error;
    } finally {
      this.isBusy = false;
    }
  }

  press(action) {
    const { item } = this.state;
    if (this.isBusy || !item) return;
    if (!(action in item.actions)) {
      return toast(
        "warn",
        `For this item, choose from: ${Object.values(item.actions).join(", ")}.`,
      );
    }
    const verb = capital(item.actions[action]);
    const old = action === "replace" ? item.similar[this.chosen] : null;
    const decide = () => this.decide(item, action, { replaces: old?.id });
    if (action === "edit") this.edit(item);
    else if (item.kind === "capsule") {
      const body = h("p", "A decision on a capsule joins its evidence, and cannot be undone.");
      confirm({ title: `${verb}?`, body, verb }, decide);
    } else if (old && !old.is_close) {
      const title = "This fact seems to be about something else. Replace it?";
      confirm({ title, body: text(old.text), verb }, decide);
    } else return decide();
  }

  edit(item) {
    const question =
      item.kind === "capsule"
        ? { title: "Target skill", hint: "Activation cannot be undone.", verb: "Activate" }
        : {
            title: item.actions.edit === "merge" ? "One wording for both" : "New wording",
            hint: "The old wording stays in the history.",
            initial: item.suggestion ?? item.text,
          };
    // The turn is the one at which the dialog opened, in case a refusal brings another item.
    const { turn } = this.state;
    askText(question, (words) => this.decide(item, "edit", { text: words, turn }));
  }

  async decide(item, action, fields) {
    const step = await this.send(action, fields);
    if (!step) return;
    if (action === "edit" && isCandidate(item)) toast("good", "Edited. Now decide on it.");
    else toast("good", capital(step.done), fields.text ?? item.text);
  }

  askAboutSource(action) {
    const count = this.state.same_source?.count;
    if (this.isBusy || !count) return;
    const verb = capital(action);
    const body = h(
      "p",
      "They come from ",
      phrase(this.state.same_source.source),
      ", proposed by ",
      phrase(this.state.same_source.proposed_by),
      ".",
    );
    confirm({ title: `${verb} ${plural(count, "candidate")}?`, body, verb }, async () => {
      const step = await this.send(`${action}-source`);
      if (step) report(`${capital(step.done)} ${number(step.count)}.`, step);
    });
  }

  async undo() {
    const step = await this.send("undo");
    if (step) report(`Undone: ${number(step.count - step.left.length)} ${step.done}.`, step);
  }

  choose(index) {
    const { item } = this.state;
    if (!item?.similar[index]) return;
    this.chosen = index;
    this.card.choose(index);
  }

  open() {
    const { item } = this.state;
    if (item)
      go(item.kind === "capsule" ? "capsule" : "fact", { id: item.id, scope: item.scope.key });
  }

  show(state) {
    if (state.turn === this.state?.turn) return;
    this.state = state;
    this.chosen = 0;
    this.card =
      state.item &&
      itemCard(state.item, { onChoose: (index) => this.choose(index), footer: this.bulk() });
    fill(
      this.element,
      state.total > 0 && progress(state),
      this.card?.element ?? ending(state),
      state.total > 0 && this.decisions(),
    );
    if (this.element.isConnected) scrollTo(0, 0);
  }

  bulk() {
    const count = this.state.same_source?.count ?? 0;
    if (count < 2) return null;
    const offer = (action, key) =>
      button(`${capital(action)} all ${number(count)}`, () => this.askAboutSource(action), {
        key,
        look: "plain",
      });
    return h(
      ".row.bulk",
      h("span.quiet", "From this source:"),
      offer("approve", "A"),
      offer("reject", "X"),
    );
  }

  decisions() {
    const { item, position, remaining, tally } = this.state;
    const offered = Object.entries(ACTION_KEYS).filter(([action]) => item?.actions[action]);
    // The second click of a double click would land on the next item.
    const clicked = (action) => (event) => event.detail < 2 && this.press(action);
    const plain = (label, key, run, isPossible) =>
      button(label, run, { key, look: "plain", disabled: !isPossible });
    return h(
      ".decisions.row.apart",
      h(
        ".row",
        offered.map(([action, key], index) =>
          button(capital(item.actions[action]), clicked(action), {
            key,
            look: index === 0 && "primary",
          }),
        ),
      ),
      h(
        ".row",
        plain("Undo", "u", () => this.undo(), Object.keys(tally).length),
        plain("Back", "b", () => this.send("back"), position > 0 && remaining > 0),
        plain("Skip", "s", () => this.send("skip"), item),
      ),
    );
  }
}

function isCandidate(item) {
  return item.kind === "candidate" || item.kind === "contradiction";
}

function startAgain() {
  sessionStorage.removeItem(LAST);
  reload();
}

function report(words, { left }) {
  if (left.length) toast("warn", `${words} Passed over ${number(left.length)}. ${left[0].reason}`);
  else toast("good", words);
}

function progress({ item, position, total, remaining }) {
  return h(
    ".progress",
    h("small", item ? `Item ${number(position + 1)} of ${number(total)}` : "End"),
    bar([{ value: total - remaining, tone: "accent" }], total),
    h("small", `${number(remaining)} waiting`),
  );
}

function ending({ total, remaining, tally }) {
  const again = button(remaining ? "Go through the rest" : "Look for new items", startAgain, {
    key: "n",
  });
  if (!total)
    return empty(
      "Nothing to review",
      "What agents propose, and facts that go stale, will wait here.",
      again,
    );
  const counts = Object.entries(tally).map(([done, count]) => `${number(count)} ${done}`);
  if (remaining) counts.push(`${number(remaining)} skipped`);
  return empty(remaining ? "That was the last item" : "All done", counts.join(", "), again);
}
