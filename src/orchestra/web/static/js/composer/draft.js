// Stores the message that is being written: its text, its files and the id of what it quotes.
// Each tab has a draft of its own, and holds a lock of that name to tell the others that it is open.

import { lastingShelves, newId, shelf } from "../shared/storage.js";

// How long a tab may be without its lock while it reloads.
const RELOAD_MS = 500;

export class Draft {
  #id = newId();
  #shelves;
  #parts;
  isStored = true;

  /** `place` names the person and the channel. */
  constructor(place) {
    this.#shelves = lastingShelves(`drafts/${place}/`);
    navigator.locks?.request(this.#id, () => new Promise(() => {})).catch(console.warn);
    const last = shelf(`draft/${place}`);
    this.#parts = this.#shelves.read(last.read()) ?? takeOldFormat(place);
    this.#save();
    if (this.isStored) this.#shelves.write(last.read(), null);
    last.write(this.#id);
    // Save again if another tab takes this draft. A duplicate of this tab does, as does any new tab without locks.
    this.#shelves.onChange((id) => id === this.#id && this.#save());
  }

  get #isEmpty() {
    return !(this.#parts.text || this.#parts.files?.length || this.#parts.quote);
  }

  /** Returns an object that reads and writes one part of the draft: `text`, `files`, `quote` or `inThread`. */
  part(name) {
    return { read: () => this.#parts[name], write: (value) => ((this.#parts[name] = value), this.#save()) };
  }

  /** Moves the newest draft of a closed tab into an empty composer, and lists the others. */
  async recover(leftovers, restore) {
    const list = async () => leftovers.show(this.#shelves, await this.#abandoned(), "draft from another tab");
    const [id, newest] = (await this.#abandoned()).at(-1) ?? [];
    if (newest && this.#isEmpty) {
      restore(newest);
      if (this.isStored) this.#shelves.write(id, null);
    }
    let timer;
    const listSoon = () => (clearTimeout(timer), (timer = setTimeout(list, RELOAD_MS)));
    this.#shelves.onChange(listSoon);
    addEventListener("focus", listSoon);
    await list();
  }

  async #abandoned() {
    // A page that is served over plain HTTP has no `navigator.locks`.
    const locks = await navigator.locks?.query().catch(console.warn);
    const open = [this.#id, ...(locks?.held ?? []).map(({ name }) => name)];
    return this.#shelves.all().filter(([id]) => !open.includes(id));
  }

  #save() {
    this.isStored = this.#shelves.write(this.#id, this.#isEmpty ? null : { ...this.#parts, at: Date.now() });
  }
}

/** Takes over a draft in the old storage format, which kept one draft for all tabs in three keys. */
function takeOldFormat(place) {
  const shelves = lastingShelves("");
  const [text, files, quote] = ["draft", "files", "quote"].map((part) => {
    const value = shelves.read(`${part}/${place}`);
    shelves.write(`${part}/${place}`, null);
    return value;
  });
  return { text, files, quote: quote?.id };
}
