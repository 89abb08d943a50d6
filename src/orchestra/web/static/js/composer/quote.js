// Tracks the message that is being replied to. Only its id is stored, so a redaction leaves no copy in the browser.

import { request } from "../shared/api.js";

const bar = document.getElementById("replying");
const channel = document.getElementById("channel").dataset.name;

function describe(entry) {
  const words = entry.querySelector(":scope > .prose")?.textContent.trim().slice(0, 200) || entry.querySelector(".files bdi")?.textContent;
  return { author: entry.querySelector(".handle")?.textContent, line: "redacted" in entry.dataset ? "This message was redacted." : words };
}

function fill(element, { author, line }) {
  element.querySelector("b").textContent = author;
  element.querySelector("bdi").textContent = line;
}

/** Shows the message with this id in a `.quote` element, or hides the element. */
export async function showQuote(element, id) {
  const original = () => document.getElementById(`message-${id}`);
  element.hidden = !id;
  element.dataset.quotes = id ?? "";
  fill(element, original() ? describe(original()) : { author: "", line: "" });
  if (!id || original()) return;
  fill(element, { author: "", line: "an earlier message" });
  const found = await request("GET", `/ui/channels/${channel}/messages/${id}/source`).catch(() => null);
  if (found && element.dataset.quotes === String(id)) fill(element, found);
}

export class Quote {
  #shelf;
  #id;
  #onChosen;

  /** `onChosen` is called with the handle of the quoted message's author, or null if there is none to address. */
  constructor(shelf, onChosen) {
    this.#shelf = shelf;
    this.#onChosen = onChosen;
    this.set(shelf.read());
    bar.querySelector("button").addEventListener("click", () => this.drop());
    document.addEventListener("click", ({ target }) => {
      const id = Number(target.closest("[data-reply]")?.dataset.reply);
      if (!id) return;
      const entry = target.closest("article");
      const before = this.#author;
      this.set(id);
      onChosen(entry.matches(".automated") ? null : this.#author, before);
    });
  }

  get #author() {
    return bar.querySelector("b").textContent;
  }

  set(id = null) {
    this.#shelf.write((this.#id = id));
    showQuote(bar, id);
  }

  /** Clears the quote and returns its id, for a message that is being sent. */
  take() {
    const id = this.#id;
    this.set();
    return id;
  }

  /** Cancels the quote, and returns whether there was one. */
  drop() {
    const before = this.#author;
    if (!this.take()) return false;
    this.#onChosen(null, before);
    return true;
  }

  /** Updates every quote of this entry, sent or not, so that redacted text disappears from them too. */
  follow(entry) {
    const id = Number(entry.id.match(/^message-(\d+)/)?.[1]);
    for (const shown of document.querySelectorAll(`[data-quotes="${id}"]`)) {
      shown.querySelector("bdi").textContent = describe(entry).line;
      if (shown.href) shown.toggleAttribute("data-edited", Boolean(entry.querySelector(".edited")));
    }
  }
}
