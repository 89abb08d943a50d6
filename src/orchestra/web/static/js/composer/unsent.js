// Draws what someone wrote and has not posted, at the end of the front lane. Only they see it.

import { fromTemplate } from "../shared/dom.js";
import { showQuote } from "./quote.js";

/** Renders an unsent message. `buttons` has a handler for each of `retry`, `edit` and `discard` that is offered. */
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

/** Lists stored text that no longer has a box: a closed tab's draft, or text for a card that has ended. */
export class Leftovers {
  #list = document.getElementById("leftovers");
  #onEdit;
  // The items that are shown, grouped by the storage that holds them.
  #shown = new Map();

  constructor(onEdit) {
    this.#onEdit = onEdit;
  }

  /** Replaces the items that are shown for one storage group. `items` are `[id, value]` pairs. */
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
