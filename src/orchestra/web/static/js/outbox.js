// Messages on their way. Each keeps its client id through every try, so the server posts it once.

import { api } from "./api.js";
import { fromTemplate } from "./dom.js";
import { notify } from "./notices.js";
import { showQuote } from "./quote.js";

const PATIENCE_MS = 15_000;
const LONGEST_WAIT_MS = 10_000;

export class Outbox {
  // By client id, oldest first. A state is "waiting", "refused", or "posted" until the socket brings the message.
  #letters = new Map();
  #isSending = false;
  #failures = 0;
  #timer;
  #page;

  /** `cursor()` is how far the page has read, and `onEdit` takes back a refused message. */
  constructor({ channel, shelf, cursor, onEdit }) {
    this.#page = { channel, shelf, cursor, onEdit };
    for (const letter of shelf.read() ?? []) this.#add(...letter);
    addEventListener("online", () => this.#flush());
    this.#flush();
  }

  get hasUnsent() {
    return [...this.#letters.values()].some(({ state }) => state === "waiting");
  }

  send(text, extras) {
    // `randomUUID` exists only on HTTPS and localhost.
    this.#add(crypto.getRandomValues(new Uint32Array(4)).join("-"), text, extras);
    this.#flush();
  }

  /** For when the message itself is in the lane. */
  forget(id) {
    this.#letters.get(id)?.element.remove();
    if (this.#letters.delete(id)) this.#save();
  }

  #add(id, text, extras = {}) {
    const element = fromTemplate("unsent");
    const letter = { id, text, extras, element, state: "waiting" };
    element.querySelector(".plain").textContent = [text, ...(extras.files ?? []).map(({ name }) => name)].join("\n").trim();
    showQuote(element.querySelector(".quote"), extras.quote);
    element.querySelector("[name=retry]").addEventListener("click", () => {
      letter.state = "waiting";
      this.#flush();
    });
    element.querySelector("[name=edit]").addEventListener("click", () => {
      this.#page.onEdit(text, extras);
      this.forget(id);
    });
    document.getElementById("outbox").append(element);
    this.#letters.set(id, letter);
    this.#save();
  }

  #save() {
    const unsent = [...this.#letters.values()].filter(({ state }) => state !== "posted");
    this.#page.shelf.write(unsent.map(({ id, text, extras }) => [id, text, extras]));
  }

  /** One at a time, so that they arrive in the order that they were written. */
  async #flush() {
    const letter = [...this.#letters.values()].find(({ state }) => state === "waiting");
    if (this.#isSending || !letter) return;
    clearTimeout(this.#timer);
    this.#isSending = true;
    const wait = await this.#post(letter);
    this.#isSending = false;
    this.#timer = setTimeout(() => this.#flush(), wait);
  }

  /** Returns how long to wait before the next try. */
  async #post(letter) {
    try {
      const { files, quote, steer } = letter.extras;
      const body = { text: letter.text, client_id: letter.id, attachments: files?.map(({ id }) => id), reply_to: quote?.id, steer };
      const posted = await api("POST", `channels/${this.#page.channel}/messages`, body, PATIENCE_MS);
      letter.state = "posted";
      showTrouble(letter, null);
      this.#save();
      if (posted.seq <= this.#page.cursor()) this.forget(letter.id);
      explain(posted);
    } catch (problem) {
      showTrouble(letter, problem);
      if (problem.mayPass) return Math.min(LONGEST_WAIT_MS, 500 * 2 ** this.#failures++);
      letter.state = "refused";
    }
    return (this.#failures = 0);
  }
}

function showTrouble({ element }, problem) {
  element.querySelector("footer").hidden = !problem;
  element.querySelector(".label").textContent = problem ? "not sent" : "sent";
  if (!problem) return;
  element.querySelector("[role=alert]").textContent = problem.message + (problem.mayPass ? " Trying again…" : "");
  // One that got no answer may have been posted, and editing it would post it twice.
  element.querySelector("[name=edit]").hidden = problem.mayPass;
}

function explain({ unknown_mentions: unknown, not_allowed: barred }) {
  const listed = (handles) => new Intl.ListFormat("en").format(handles.map((handle) => `@${handle}`));
  if (unknown.length) notify(`${listed(unknown)} ${unknown.length > 1 ? "are" : "is"} not in this channel.`);
  if (barred.length) notify(`You are not allowed to wake ${listed(barred)}. An admin can change who may.`);
}
