// Autocompletes a handle after an @. The server decides whether it then counts as a mention.

import { request } from "../shared/api.js";
import { parse } from "../shared/dom.js";

const list = document.getElementById("mentions");
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export class Mentions {
  #box;
  #url;
  #everyone = [];
  #typed;
  #chosen = 0;

  constructor(box, channel) {
    this.#box = box;
    this.#url = `/ui/channels/${channel}/mentionable`;
    this.#load();
    box.addEventListener("input", () => this.#offer());
    for (const type of ["blur", "click"]) box.addEventListener(type, () => this.#close());
    box.addEventListener("keydown", (event) => this.#takes(event) && event.preventDefault());
    list.addEventListener("mousedown", (event) => event.preventDefault());
    list.addEventListener("click", ({ target }) => target.closest("li") && this.#pick(target.closest("li")));
  }

  /**
   * Starts a reply with a mention of `handle` that the writer can see and delete, because a quote wakes nobody. It
   * replaces the mention of `before`, the author of the previous quote. With no `handle`, that mention is removed
   * unless words were written after it.
   */
  async address(handle, before) {
    const box = this.#box;
    box.focus();
    if (!this.#everyone.length) await this.#load();
    const isKnown = (name) => this.#everyone.some((it) => it.dataset.handle === name);
    const mentioned = [...box.value.matchAll(/@([\w-]+)/g)].some(([, name]) => isKnown(name.toLowerCase()));
    const [start, first] = box.value.match(/^@([\w-]+)(?: |$)/) ?? [""];
    const replaced = first === before ? start : "";
    if (isKnown(handle) ? mentioned && !replaced : !replaced || box.value.trim() !== replaced.trim()) return;
    box.setSelectionRange(0, replaced.length);
    document.execCommand(isKnown(handle) ? "insertText" : "delete", false, `@${handle} `);
    box.setSelectionRange(box.value.length, box.value.length);
  }

  async #load() {
    const answer = await request("GET", this.#url).catch(() => null);
    if (answer) this.#everyone = [...parse(answer.html).children];
    if (this.#typed !== undefined) this.#offer(this.#chosen);
  }

  #offer(chosen = 0) {
    const before = this.#box.value.slice(0, this.#box.selectionStart).slice(-40);
    const typed = before.match(/(?<![a-z\d/\\])[@＠]([\p{L}\d_-]*)$/iu)?.[1];
    if (typed === undefined) return this.#close();
    if (this.#typed === undefined) this.#load();
    const wanted = fold((this.#typed = typed));
    const rank = ({ dataset: { handle, label } }) =>
      [handle === wanted, handle.startsWith(wanted), fold(` ${handle} ${label}`).replace(/[-_]/g, " ").includes(` ${wanted}`)].indexOf(true);
    list.replaceChildren(...this.#everyone.filter((it) => rank(it) >= 0).sort((a, b) => rank(a) - rank(b)));
    this.#choose(chosen);
  }

  #choose(place) {
    const options = [...list.children];
    const option = options[(this.#chosen = (place + options.length) % options.length || 0)];
    list.hidden = !option;
    for (const each of options) each.ariaSelected = each === option;
    option?.scrollIntoView({ block: "nearest" });
    this.#box.setAttribute("aria-activedescendant", option?.id ?? "");
  }

  #close() {
    this.#typed = undefined;
    list.replaceChildren();
    this.#choose(0);
  }

  #takes({ key, keyCode, shiftKey, isComposing }) {
    const option = list.children[this.#chosen];
    if (isComposing || keyCode === 229) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    // Enter after a whole handle has nothing to complete, so it sends.
    const picks = !shiftKey && (key === "Tab" || (key === "Enter" && option?.dataset.handle !== fold(this.#typed ?? "")));
    if (option && step) this.#choose(this.#chosen + step);
    else if (option && picks) this.#pick(option);
    else if (/^(Esc|Arrow|Home|End|Page)/.test(key)) this.#close();
    return option && (step || picks || key === "Escape");
  }

  #pick(option) {
    this.#put(option.dataset.handle, this.#box.selectionStart - this.#typed.length - 1);
  }

  #put(handle, start) {
    const box = this.#box;
    box.setSelectionRange(start, box.selectionEnd + box.value.slice(box.selectionEnd).match(/^[\w-]* ?/)[0].length);
    // Unlike `setRangeText`, this can be undone.
    document.execCommand("insertText", false, `@${handle} `);
  }
}
