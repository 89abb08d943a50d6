// Messages on their way. They are stored until they are posted, and any tab of the channel may send them.
// Each keeps its client id through every try, so the server posts it once.

import { api } from "../shared/api.js";
import { notify } from "../channel/notices.js";
import { lastingShelves, newId } from "../shared/storage.js";
import { drawUnsent } from "./unsent.js";

const PATIENCE_MS = 15_000;
const LONGEST_WAIT_MS = 10_000;
// An older request may no longer be wanted, so a page that finds one asks before it sends it.
const STALE_MS = 10 * 60_000;
const STALE = "The page was closed before the server confirmed this.";

export class Outbox {
  // By client id, oldest first. A state is "waiting", "refused", "stale", or "posted" until the socket brings the message.
  #letters = new Map();
  #isSending = false;
  #failures = 0;
  #timer;
  #page;
  #shelves;

  /** `cursor()` is how far the page has read, and `onEdit` takes back a refused message. */
  constructor({ channel, place, cursor, onEdit }) {
    this.#page = { channel, cursor, onEdit };
    this.#shelves = lastingShelves(`outbox/${place}/`);
    for (const [id] of this.#shelves.all()) this.#load(id);
    for (const { dataset } of document.querySelectorAll("[data-client-id]")) this.forget(dataset.clientId);
    this.#shelves.onChange((id) => {
      this.#load(id);
      // The tab that wrote it sends it, unless that is closed first.
      setTimeout(() => this.#flush(), LONGEST_WAIT_MS);
    });
    addEventListener("online", () => this.#flush());
    this.#flush();
  }

  /** Whether leaving the page would stop a message from being sent, or lose it. */
  get hasUnsent() {
    return [...this.#letters.values()].some(({ state, isStored }) => state === "waiting" || !isStored);
  }

  send(message) {
    this.#store(this.#add(newId(), { ...message, at: Date.now() }));
    this.#flush();
  }

  /** For when the message itself is in the lane, or is given up. */
  forget(id) {
    if (this.#remove(id)) this.#shelves.write(id, null);
  }

  #remove(id) {
    this.#letters.get(id)?.element.remove();
    return this.#letters.delete(id);
  }

  /** Brings one letter up to date from the storage. */
  #load(id) {
    const message = this.#shelves.read(id);
    if (!message) return this.#letters.get(id)?.state === "posted" || this.#remove(id);
    const letter = this.#letters.get(id) ?? this.#add(id, message);
    letter.message = message;
    if (message.refusal) show(letter, "refused", message.refusal);
    else if (Date.now() - message.at > STALE_MS) show(letter, "stale", STALE);
    else show(letter, "waiting");
  }

  #add(id, message) {
    const element = drawUnsent(message, {
      retry: () => {
        if (letter.state !== "waiting") this.#store(letter, { refusal: null, at: Date.now() });
        show(letter, "waiting");
        this.#flush();
      },
      edit: () => (this.#page.onEdit(message), this.forget(id)),
      discard: () => this.forget(id),
    });
    const letter = { id, message, element, state: "waiting", isStored: true };
    document.getElementById("outbox").append(element);
    this.#letters.set(id, letter);
    return letter;
  }

  #store(letter, changes) {
    letter.isStored = this.#shelves.write(letter.id, Object.assign(letter.message, changes));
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
      const { text, files, quote, options } = letter.message;
      const body = { text, client_id: letter.id, attachments: files?.map(({ id }) => id), reply_to: quote, ...options };
      const posted = await api("POST", `channels/${this.#page.channel}/messages`, body, PATIENCE_MS);
      show(letter, "posted");
      this.#shelves.write(letter.id, null);
      if (posted.seq <= this.#page.cursor()) this.forget(letter.id);
      explain(posted);
    } catch (problem) {
      if (problem.mayPass) {
        show(letter, "waiting", `${problem.message} Trying again…`);
        return Math.min(LONGEST_WAIT_MS, 500 * 2 ** this.#failures++);
      }
      show(letter, "refused", problem.message);
      if (this.#letters.has(letter.id)) this.#store(letter, { refusal: problem.message });
    }
    return (this.#failures = 0);
  }
}

function show(letter, state, trouble = "") {
  const part = (selector) => letter.element.querySelector(selector);
  letter.state = state;
  part(".label").textContent = trouble ? "not sent" : state === "posted" ? "sent" : "sending…";
  part("footer").hidden = !trouble;
  part("[role=alert]").textContent = trouble;
  // One that got no answer may have been posted, and editing it would post it twice.
  part("[name=edit]").hidden = state !== "refused";
  part("[name=discard]").hidden = state === "waiting";
}

function explain({ unknown_mentions: unknown, not_allowed: barred }) {
  const listed = (handles) => new Intl.ListFormat("en").format(handles.map((handle) => `@${handle}`));
  if (unknown.length) notify(`${listed(unknown)} ${unknown.length > 1 ? "are" : "is"} not in this channel.`);
  if (barred.length) notify(`You are not allowed to wake ${listed(barred)}. An admin can change who may.`);
}
