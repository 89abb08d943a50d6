// Draws what someone wrote and has not posted, at the end of the front lane. Only they see it.

import { fromTemplate } from "../shared/dom.js";
import { showQuote } from "./quote.js";

/** `buttons` has a function for each of `retry`, `edit` and `discard` that it offers. */
export function drawUnsent({ text, files, quote }, buttons) {
  const element = fromTemplate("unsent");
  element.querySelector(".plain").textContent = [text, ...(files ?? []).map(({ name }) => name)].join("\n").trim();
  showQuote(element.querySelector(".quote"), quote);
  for (const button of element.querySelectorAll("button")) {
    if (buttons[button.name]) button.addEventListener("click", buttons[button.name]);
    else button.remove();
  }
  return element;
}

/** Stored text that has no box any more: the draft of a closed tab, or words for a card that has ended. */
export class Leftovers {
  #list = document.getElementById("leftovers");
  #onEdit;
  // By the shelves that they are on.
  #shown = new Map();

  constructor(onEdit) {
    this.#onEdit = onEdit;
  }

  /** `items` are the `[id, value]` pairs of these shelves to show from now on. */
  show(shelves, items, label) {
    const before = this.#shown.get(shelves) ?? new Map();
    const now = new Map();
    for (const [id, value] of items) {
      const version = `${id}/${value.at}`;
      now.set(version, before.get(version) ?? this.#add(shelves, id, value, label));
    }
    for (const [version, element] of before) if (!now.has(version)) element.remove();
    this.#shown.set(shelves, now);
  }

  #add(shelves, id, value, label) {
    const discard = () => (shelves.write(id, null), element.remove());
    const element = drawUnsent(value, { discard, edit: () => (this.#onEdit(value), discard()) });
    element.querySelector(".label").textContent = label;
    element.querySelector("footer").hidden = false;
    return this.#list.appendChild(element);
  }
}
