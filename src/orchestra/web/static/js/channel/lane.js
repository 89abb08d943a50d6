// Shows part of one lane. It loads more as it is scrolled, and follows new entries if the reader is at the end.

import { request } from "../shared/api.js";
import { tick } from "../shared/clock.js";
import { parse } from "../shared/dom.js";
import { divider, dress, unfold } from "./entry-decorations.js";
import { notify } from "./notices.js";

const NEAR_END_PX = 60;
const LOAD_AHEAD_PX = 400;
const OPENING_MS = 2_000;

const seqOf = (entry) => Number(entry?.dataset.seq ?? 0);

export class Lane {
  #root;
  #list;
  #url;
  #onMoved;
  #follows = true;
  #top = 0;
  // The scroll position at which following stopped, to keep the start of a long reply in view.
  #heldAt;
  // The newest message from someone else that arrived while the page was open.
  #arrived;
  #loading;
  // Updates for entries that are not loaded. They are kept because a page of history in flight may be older.
  #aside = new Map();

  constructor(root, channel, onMoved) {
    this.#root = root;
    this.#list = root.querySelector(".entries");
    this.#url = `/ui/channels/${channel}/history?lane=${root.dataset.lane}`;
    this.#onMoved = onMoved;
    this.#entries.forEach(dress);

    root.addEventListener("scroll", () => {
      // Only scrolling up stops following, since growing text also moves the end away.
      const isUp = root.scrollTop < this.#top;
      this.#follow(this.#isAtEnd || (this.#follows && !isUp));
      this.#top = root.scrollTop;
      if (isUp && this.#top < LOAD_AHEAD_PX) this.#load("older");
      else if (this.#below < LOAD_AHEAD_PX) this.#load("newer");
    });
    let opened;
    root.addEventListener("click", ({ target }) => {
      opened = { summary: target.closest("summary"), at: Date.now() };
      if (target.matches(".fold")) this.#follow(false);
      if (target.matches(".older, .newer")) this.#load(target.classList[1]);
      if (target.matches(".latest button")) this.showEnd().then(() => root.focus());
    });
    const sizes = new ResizeObserver(() => {
      if (!this.#follows) return this.#follow(root.clientHeight > 0 && this.#isAtEnd);
      if (this.#holdsAtReply()) return;
      root.scrollTop = root.scrollHeight;
      // A section that was just opened may be taller than the lane, so keep its beginning in view.
      if (!opened?.summary?.isConnected || Date.now() - opened.at > OPENING_MS) return;
      const above = root.getBoundingClientRect().top - opened.summary.getBoundingClientRect().top;
      if (above <= 0) return;
      root.scrollTop -= above;
      this.#follow(false);
    });
    sizes.observe(root);
    sizes.observe(root.firstElementChild);
  }

  get #entries() {
    return [...this.#list.querySelectorAll(":scope > [data-seq]")];
  }

  get #below() {
    return this.#root.scrollHeight - this.#root.scrollTop - this.#root.clientHeight;
  }

  get #isAtEnd() {
    return this.#below < (this.#root.scrollTop === this.#heldAt ? 2 : NEAR_END_PX) && !this.#root.dataset.newer;
  }

  /** Stops following when the start of a long reply would leave the view. Scrolling to the end resumes it. */
  #holdsAtReply() {
    const root = this.#root;
    const view = root.getBoundingClientRect();
    const replies = [this.#arrived, ...root.querySelectorAll(".writing")];
    const start = replies
      .filter((reply) => reply?.querySelector(":scope > .prose")?.offsetHeight > view.height / 2)
      .map((reply) => reply.getBoundingClientRect().top - view.top)
      .find((top) => top > -1 && top < this.#below - 2);
    this.#arrived = null;
    if (start === undefined) return false;
    root.scrollTop += start;
    this.#heldAt = this.#top = root.scrollTop;
    this.#follow(false);
    return true;
  }

  /** Scrolls a finished reply to where its draft was, if that is in view. The same frame removes the draft. */
  #takePlaceOf(draft, entry) {
    const view = this.#root.getBoundingClientRect();
    const { top, bottom } = draft.getBoundingClientRect();
    const text = entry.querySelector(":scope > .prose");
    if (this.#follows || !text || bottom < view.top || top > view.bottom) return;
    queueMicrotask(() => {
      this.#root.scrollTop += text.getBoundingClientRect().top - top;
      this.#heldAt = this.#top = this.#root.scrollTop;
    });
  }

  #follow(follows) {
    this.#follows = this.#root.lastElementChild.hidden = follows;
    if (follows) this.#root.querySelector(".latest button").textContent = "Jump to the latest";
    this.#onMoved?.();
  }

  /** Returns the seq up to which the reader has seen the lane. */
  seen(cursor) {
    if (this.#follows) return cursor;
    const { bottom } = this.#root.getBoundingClientRect();
    return seqOf(this.#entries.findLast((entry) => !entry.hidden && entry.getBoundingClientRect().top < bottom));
  }

  async showEnd() {
    if (this.#root.dataset.newer) {
      await this.#loading;
      await this.#load("newest");
      if (this.#root.dataset.newer) return;
    }
    this.#root.scrollTop = this.#root.scrollHeight;
    this.#top = this.#root.scrollTop;
    this.#follow(true);
    history.replaceState(null, "", location.pathname + location.hash);
  }

  /** Scrolls to an element, or else to the first entry from a seq on. */
  show(seq, element = this.#entries.find((entry) => seqOf(entry) >= seq && !entry.hidden)) {
    if (element) element.scrollIntoView({ block: "start" });
    else this.#root.scrollTop = this.#root.scrollHeight;
    this.#follow(this.#isAtEnd && this.#below < 2);
  }

  /** Draws the line before the first unread message, if that is loaded. */
  markUnread(seq) {
    const first = this.#entries.find((entry) => seqOf(entry) === seq);
    this.#list.querySelector(".unread-line")?.remove();
    first?.before(divider("unread-line", "New"));
    dress(first);
  }

  /** Adds or replaces an entry. One with no seq is a new version of an earlier entry. */
  put(entry) {
    const known = document.getElementById(entry.id);
    const seq = seqOf(known ?? this.#aside.get(entry.id)) || seqOf(entry);
    if (seq) entry.dataset.seq = seq;
    if (known) {
      const hadFocus = known.contains(document.activeElement);
      entry.classList.toggle("linked", known.matches(".linked"));
      if (known.querySelector(".fold[aria-expanded=true]")) unfold(entry);
      known.replaceWith(entry);
      if (hadFocus) entry.focus({ preventScroll: true });
      return dress(entry);
    }
    if (seq && !this.#follows && entry.matches(".message")) this.#root.querySelector(".latest button").textContent = "New messages";
    if (!seq || this.#root.dataset.newer || seq < this.#root.dataset.older) return this.#aside.set(entry.id, entry);
    const draft = this.#root.querySelector(`[id^="draft-${entry.dataset.turn}-"]:has(*)`);
    if (draft) {
      // Keep the reply unfolded, because someone may have been reading its draft.
      unfold(entry);
      this.#takePlaceOf(draft, entry);
    } else if (entry.matches(".message:not([data-client-id])")) this.#arrived = entry;
    this.#list.append(entry);
    dress(entry);
  }

  #load(which) {
    if (which !== "newest" && !this.#root.dataset[which]) return;
    return (this.#loading ??= this.#fetch(which)
      .catch((problem) => notify(problem.message))
      .finally(() => (this.#loading = null)));
  }

  async #fetch(which) {
    const [root, list, edges] = [this.#root, this.#list, this.#root.dataset];
    const query = { older: `&before=${edges.older}`, newer: `&start=${edges.newer}`, newest: "" }[which];
    const page = await request("GET", this.#url + query);
    // Stop screen readers from announcing loaded history as new messages.
    list.ariaLive = "off";
    setTimeout(() => (list.ariaLive = null), 500);
    if (which === "newest") list.replaceChildren();
    const entries = [...parse(page.html).children].filter(({ id }) => !document.getElementById(id));
    const [first, fromEnd] = [this.#entries[0], root.scrollHeight - root.scrollTop];
    list[which === "older" ? "prepend" : "append"](...entries);
    if (which !== "newer") edges.older = page.older ?? "";
    if (which !== "older") edges.newer = page.newer ?? "";
    [...entries, first].forEach(dress);
    const aside = [...this.#aside.values()].sort((a, b) => seqOf(a) - seqOf(b));
    this.#aside.clear();
    aside.forEach((entry) => this.put(entry));
    tick();
    if (which === "older") root.scrollTop = root.scrollHeight - fromEnd;
  }
}
