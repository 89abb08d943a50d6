// Handles pending approvals and questions. The server renders them; this sends decisions and keeps typed text.

import { api } from "../shared/api.js";
import { cardTexts, keepCardTexts, optionWith } from "./card-text.js";
import { isEnterToSend } from "../composer/text-box.js";
import { notify } from "./notices.js";

// When cards come or go, another one may move under a pointer that is about to click.
const SETTLE_MS = 600;

const BODIES = {
  accept: () => ({ decision: "accept" }),
  remember: () => ({ decision: "accept", remember: true }),
  decline: (text) => ({ decision: "decline", comment: text }),
  option: (text, button) => ({ answer: optionWith(button.value, text) }),
  answer: (text) => ({ answer: text }),
};

export class Cards {
  #root = document.getElementById("asks");
  #fillBoxes = keepCardTexts(this.#root);
  #channel;
  #leftovers;
  // The cards whose decision is being sent or has been accepted, by their `data-stored-as` keys.
  #sent = new Set();
  #shown;
  #settling;

  constructor(channel, leftovers) {
    this.#channel = channel;
    this.#leftovers = leftovers;
    cardTexts.onChange(() => this.#showLeftovers());
    this.#root.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send(event.target.closest("[data-card]"), event.submitter);
    });
    this.#root.addEventListener("keydown", (event) => {
      const box = event.target;
      if (!box.matches("textarea") || !isEnterToSend(event)) return;
      event.preventDefault();
      // Submit as a decline or an answer, never with the form's first button, which accepts.
      if (box.value.trim()) box.form.requestSubmit(box.form.querySelector("[name=decline], [name=answer]"));
    });
    this.changed();
  }

  /** Brings the cards' state up to date. Call it after each update of the page. */
  changed() {
    this.#fillBoxes();
    this.#showLeftovers();
    const shown = [...this.#root.querySelectorAll("[data-card]")].map((card) => card.id).join();
    if (shown !== (this.#shown ?? shown)) this.#settle();
    this.#shown = shown;
  }

  #showLeftovers() {
    const kept = [...this.#sent, ...[...this.#root.querySelectorAll("textarea")].map((box) => box.dataset.storedAs)];
    const left = cardTexts.all().filter(([id]) => id.startsWith(`${this.#channel}/`) && !kept.includes(id));
    this.#leftovers.show(cardTexts, left, "the card ended before you sent this");
  }

  #settle() {
    this.#root.classList.add("settling");
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => this.#root.classList.remove("settling"), SETTLE_MS);
  }

  showMine() {
    const card = this.#root.querySelector(".for-me");
    card?.scrollIntoView({ block: "start" });
    card?.focus({ preventScroll: true });
  }

  async #send(card, button) {
    const box = card.querySelector("textarea");
    const { storedAs } = box.dataset;
    if (this.#sent.has(storedAs)) return;
    const alert = card.querySelector(".alert");
    const text = box.value.trim();
    const refuse = (words) => (card.isConnected ? (alert.textContent = words) : notify(words));
    if (button.name === "answer" && !text) return refuse("Write an answer first.");
    // "Yes, but only the first part" must not become a plain yes.
    if (text && ["accept", "remember"].includes(button.name)) {
      return refuse("A comment goes only with Decline. Clear it to accept.");
    }
    alert.textContent = "";
    this.#sent.add(storedAs);
    try {
      await api("POST", card.dataset.card, BODIES[button.name](text, button));
      cardTexts.write(storedAs, null);
    } catch (problem) {
      this.#sent.delete(storedAs);
      this.#showLeftovers();
      refuse(problem.message);
    }
  }
}
