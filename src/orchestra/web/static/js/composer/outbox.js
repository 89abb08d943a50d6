// Sends messages. They are stored until they are posted, and any tab of the channel may send them.
// Each keeps its client id through every try, so the server posts it once.

import { request } from "../shared/api.js";
import { notify } from "../channel/notices.js";
import { lastingShelves, newId } from "../shared/storage.js";
import { drawUnsent } from "./unsent.js";

const TIMEOUT_MS = 15_000;
const LONGEST_WAIT_MS = 10_000;
// A stored message older than this may no longer be wanted, so the page asks before sending it.
const STALE_MS = 10 * 60_000;
const STALE = "The page was closed before the server confirmed this.";

export class Outbox {
  // The unsent messages by client id, oldest first. Each is "waiting", "refused", "stale", or "posted" until the socket
  // delivers it.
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
      // The tab that wrote the message normally sends it. Try later, in case that tab closes first.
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

  /** Removes a message from the outbox, once it is in the lane or has been discarded. */
  forget(id) {
    if (this.#remove(id)) this.#shelves.write(id, null);
  }

  #remove(id) {
    this.#letters.get(id)?.element.remove();
    return this.#letters.delete(id);
  }

  /** Brings one unsent message up to date from the storage. */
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

  /** Sends the waiting messages one at a time, so that they arrive in the order in which they were written. */
  async #flush() {
    const letter = [...this.#letters.values()].find(({ state }) => state === "waiting");
    if (this.#isSending || !letter) return;
    clearTimeout(this.#timer);
    this.#isSending = true;
    const wait = await this.#post(letter);
    this.#isSending = false;
    this.#timer = setTimeout(() => this.#flush(), wait);
  }

  /** Posts one message, and returns how long to wait before the next attempt. */
  async #post(letter) {
    try {
      const { text, files, quote, options, inThread } = letter.message;
      const body = { text, client_id: letter.id, attachments: files?.map(({ id }) => id), reply_to: quote, ...options };
      const { channel } = this.#page;
      const path = inThread ? `/ui/channels/${channel}/root-messages` : `/api/v1/channels/${channel}/messages`;
      const posted = await request("POST", path, body, TIMEOUT_MS);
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
  // Offer Edit only after a refusal. A message that got no response may have been posted, and would be posted twice.
  part("[name=edit]").hidden = state !== "refused";
  part("[name=discard]").hidden = state === "waiting";
}

function explain({ unknown_mentions: unknown, not_allowed: barred, thread }) {
  const listed = (handles) => new Intl.ListFormat("en").format(handles.map((handle) => `@${handle}`));
  if (thread) notify("Your message started a thread.", { href: `/channels/${thread}`, textContent: "Go to it" });
  if (unknown.length) notify(`${listed(unknown)} ${unknown.length > 1 ? "are" : "is"} not in this channel.`);
  if (barred.length) notify(`You are not allowed to wake ${listed(barred)}. An admin can change who may.`);
}
