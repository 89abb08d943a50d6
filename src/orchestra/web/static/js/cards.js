// Pending approvals and questions. The server draws them; this sends what is pressed, and keeps what is typed.

import { api } from "./api.js";
import { isEnterToSend } from "./composer.js";
import { notify } from "./notices.js";

// When cards come or go, another one may move under a pointer that is about to click.
const SETTLE_MS = 600;

const BODIES = {
  accept: () => ({ decision: "accept" }),
  remember: () => ({ decision: "accept", remember: true }),
  decline: (text) => ({ decision: "decline", comment: text }),
  option: (_, button) => ({ answer: button.value }),
  answer: (text) => ({ answer: text }),
};

export class Cards {
  #root = document.getElementById("asks");
  #shelf;
  // By the id of its box.
  #typed;
  // The cards whose decision is on its way, or has been taken.
  #sent = new Set();
  #shown;
  #settling;

  constructor(shelf) {
    this.#shelf = shelf;
    this.#typed = shelf.read() ?? {};
    this.#root.addEventListener("input", ({ target }) => this.#keep(target.id, target.value));
    this.#root.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send(event.target.closest("[data-card]"), event.submitter);
    });
    this.#root.addEventListener("keydown", (event) => {
      const box = event.target;
      if (!box.matches("textarea") || !isEnterToSend(event)) return;
      event.preventDefault();
      // Never the form's first button, which accepts.
      if (box.value.trim()) box.form.requestSubmit(box.form.querySelector("[name=decline], [name=answer]"));
    });
    this.changed();
  }

  /** Call it after each update of the page. */
  changed() {
    const shown = [...this.#root.querySelectorAll("[data-card]")].map((card) => card.id).join();
    if (shown === this.#shown) return;
    if (this.#shown !== undefined) this.#settle();
    this.#shown = shown;
    for (const [id, text] of Object.entries(this.#typed)) {
      const box = document.getElementById(id);
      if (box) box.value ||= text;
      else {
        if (!this.#sent.has(id.replace(/-text$/, ""))) notify(`The card ended before you sent this: ${text}`);
        this.#keep(id, "");
      }
    }
  }

  #keep(id, text) {
    if (text) this.#typed[id] = text;
    else delete this.#typed[id];
    this.#shelf.write(this.#typed);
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
    if (this.#sent.has(card.id)) return;
    const box = card.querySelector("textarea");
    const alert = card.querySelector(".alert");
    const text = box.value.trim();
    const refuse = (words) => (card.isConnected ? (alert.textContent = words) : notify(`${words} ${text}`));
    if (button.name === "answer" && !text) return refuse("Write an answer first.");
    // "Yes, but only the first part" must not become a plain yes.
    if (text && ["accept", "remember"].includes(button.name)) {
      return refuse("A comment goes only with Decline. Clear it to accept.");
    }
    alert.textContent = "";
    this.#sent.add(card.id);
    try {
      await api("POST", card.dataset.card, BODIES[button.name](text, button));
      this.#keep(box.id, "");
    } catch (problem) {
      this.#sent.delete(card.id);
      refuse(problem.message);
    }
  }
}
