// One lane's entries: new ones at the end, older ones on demand, and a scroll that follows a reader who is at the end.

import { request } from "./api.js";
import { parse } from "./dom.js";
import { notify } from "./notices.js";

const NEAR_END_PX = 60;
const OPENING_MS = 2_000;
const GROUP_MS = 5 * 60_000;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const CALENDAR = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export class Lane {
  #root;
  #entries;
  #older;
  #url;
  #follows = true;
  // New looks of entries that are not loaded. A page of history that is on its way may be older than they are.
  #laterLooks = new Map();

  constructor(root, channel) {
    this.#root = root;
    this.#entries = root.querySelector(".entries");
    this.#older = root.querySelector(".older");
    this.#url = `/ui/channels/${channel}/history?lane=${root.dataset.lane}`;
    [...this.#entries.children].forEach(dress);
    this.#older.addEventListener("click", () => this.#loadOlder());

    let top = 0;
    root.addEventListener("scroll", () => {
      // Only scrolling up lets go: growing text also moves the end away.
      if (root.scrollHeight - root.scrollTop - root.clientHeight < NEAR_END_PX) this.#follows = true;
      else if (root.scrollTop < top) this.#follows = false;
      top = root.scrollTop;
    });
    let opened;
    root.addEventListener("click", ({ target }) => (opened = { summary: target.closest("summary"), at: Date.now() }));
    const sizes = new ResizeObserver(() => {
      if (!this.#follows) return;
      this.showEnd();
      // What someone has just opened may be taller than the lane. They want its beginning.
      if (!opened?.summary?.isConnected || Date.now() - opened.at > OPENING_MS) return;
      const above = root.getBoundingClientRect().top - opened.summary.getBoundingClientRect().top;
      if (above <= 0) return;
      root.scrollTop -= above;
      this.#follows = false;
    });
    sizes.observe(root);
    sizes.observe(root.firstElementChild);
  }

  showEnd() {
    this.#follows = true;
    this.#root.scrollTop = this.#root.scrollHeight;
  }

  /** An entry with no seq is the new look of one that stands further back. */
  put(entry) {
    const known = document.getElementById(entry.id);
    if (known) known.replaceWith(entry);
    else if (entry.dataset.seq) this.#entries.append(entry);
    else this.#laterLooks.set(entry.id, entry);
    dress(entry);
  }

  async #loadOlder() {
    const root = this.#root;
    this.#older.disabled = true;
    try {
      const { html, older } = await request("GET", `${this.#url}&before=${root.dataset.older}`);
      const entries = [...parse(html).children].map((entry) => this.#laterLooks.get(entry.id) ?? entry);
      const fromEnd = root.scrollHeight - root.scrollTop;
      this.#entries.prepend(...entries.filter((entry) => !document.getElementById(entry.id)));
      entries.forEach(dress);
      root.dataset.older = older ?? "";
      this.#older.hidden = !older;
      root.querySelector(".beginning").hidden = Boolean(older);
      root.scrollTop = root.scrollHeight - fromEnd;
    } catch (problem) {
      notify(problem.message);
    } finally {
      this.#older.disabled = false;
    }
  }
}

/** Adds what only the browser knows: the local time, and the entry before. */
function dress(entry) {
  const time = entry.querySelector("time");
  if (!time) return;
  const at = new Date(time.dateTime);
  time.title = CALENDAR.format(at);
  time.textContent = at.toDateString() === new Date().toDateString() ? CLOCK.format(at) : time.title;
  const before = entry.previousElementSibling;
  if (entry.matches("[data-author]:not(.mentions-me)") && before?.dataset.author === entry.dataset.author) {
    entry.classList.toggle("grouped", at - new Date(before.querySelector("time").dateTime) < GROUP_MS);
  }
}
