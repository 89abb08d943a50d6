// Edits one's own message in its place. The new text comes back through the socket, as it does for every reader.

import { api, request } from "../shared/api.js";
import { fromTemplate } from "../shared/dom.js";
import { isEnterToSend } from "../composer/text-box.js";
import { notify } from "./notices.js";

const CLASH = "This message has changed since you began, and now reads as above. Save again to replace that.";

// The open editors, by the id of their message's element.
const editors = new Map();

class Editor {
  #id;
  #path;
  #seen;
  #form = fromTemplate("editor");
  #box = this.#form.elements.text;
  #isSaving = false;

  constructor(id, path, text) {
    this.#id = id;
    this.#path = path;
    this.#box.value = text;
    // A text box changes line endings, so compare with what it made of the text.
    this.#seen = this.#box.value;
    this.#box.addEventListener("input", () => this.#fit());
    this.#form.elements.cancel.addEventListener("click", () => this.#close());
    this.#form.addEventListener("submit", (event) => (event.preventDefault(), this.#save()));
    this.#form.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing && event.keyCode !== 229) this.#close();
      else if (event.target === this.#box && isEnterToSend(event)) this.#save();
      else return;
      // Escape would otherwise go on to stop a turn.
      event.preventDefault();
    });
  }

  get isChanged() {
    return this.#box.value !== this.#seen;
  }

  /** Puts the editor in its message, which an update may have replaced. A redacted message takes it along. */
  attach() {
    const entry = document.getElementById(this.#id);
    if (!entry || this.#form.isConnected) return;
    if ("redacted" in entry.dataset) return this.#close();
    entry.querySelector(":scope > .prose").after(this.#form);
    this.#fit();
    if ([entry, document.body].includes(document.activeElement)) this.#box.focus({ preventScroll: true });
  }

  focus() {
    this.#box.focus({ preventScroll: true });
    this.#form.scrollIntoView({ block: "nearest" });
  }

  #fit() {
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight + 2}px`;
  }

  #close() {
    const hadFocus = this.#form.contains(document.activeElement);
    this.#form.remove();
    editors.delete(this.#id);
    if (!editors.size) updates.disconnect();
    if (hadFocus) document.getElementById(this.#id).focus({ preventScroll: true });
  }

  async #save() {
    if (this.#isSaving) return;
    const alert = this.#form.querySelector(".alert");
    this.#isSaving = this.#box.readOnly = alert.hidden = true;
    try {
      await api("PATCH", this.#path, { text: this.#box.value.trimEnd(), seen: { text: this.#seen } });
      this.#close();
    } catch ({ message, faults, current }) {
      const hasClashed = current?.text !== undefined;
      if (hasClashed) this.#seen = current.text;
      this.#form.classList.toggle("clashed", hasClashed);
      alert.textContent = hasClashed ? CLASH : faults?.length ? `Not saved: ${faults[0].cause}.` : message;
      alert.hidden = false;
    }
    this.#isSaving = this.#box.readOnly = false;
  }
}

const updates = new MutationObserver(() => editors.forEach((editor) => editor.attach()));

async function edit(button) {
  const [{ id }, path] = [button.closest("article"), button.dataset.edit];
  try {
    const { text } = editors.has(id) ? {} : await request("GET", `/ui/${path}/source`);
    if (!editors.has(id)) editors.set(id, new Editor(id, path, text));
  } catch (problem) {
    return notify(problem.message);
  }
  updates.observe(document.getElementById("lane-front"), { childList: true, subtree: true });
  editors.get(id).attach();
  editors.get(id)?.focus();
}

document.addEventListener("click", ({ target }) => target.closest("[data-edit]") && edit(target.closest("[data-edit]")));
document.addEventListener("keydown", (event) => {
  const button = event.target.matches(".message") && event.target.querySelector("[data-edit]");
  if (event.key === "Enter" && !event.repeat && button?.offsetParent) edit(button);
});
addEventListener("beforeunload", (event) => [...editors.values()].some((editor) => editor.isChanged) && event.preventDefault());
