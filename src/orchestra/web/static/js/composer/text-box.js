// The box that a message is written in.

import { isPane } from "../channel/pane.js";

const hasTouchKeyboard = matchMedia("(pointer: coarse)");

export function isEnterToSend(event) {
  // Safari clears `isComposing` before the Enter that ends a composition, but still gives it this code.
  const isComposing = event.isComposing || event.keyCode === 229;
  return event.key === "Enter" && !event.shiftKey && !isComposing && !hasTouchKeyboard.matches;
}

export class Composer {
  #box;
  #shelf;

  /** `onSend` must return whether it accepted the text. */
  constructor(form, shelf, onSend) {
    const box = (this.#box = form.querySelector("textarea"));
    this.#shelf = shelf;
    box.addEventListener("input", () => this.#changed());
    this.#set(box.value || (shelf.read() ?? ""));
    box.addEventListener("keydown", (event) => {
      if (event.defaultPrevented || !isEnterToSend(event)) return;
      event.preventDefault();
      form.requestSubmit();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (onSend(box.value.trimEnd())) this.#set("");
      box.focus();
    });
    if (!hasTouchKeyboard.matches && !isPane) box.focus();
  }

  /** Puts text back, ahead of anything that has been typed since. */
  restore(text) {
    this.#set([text, this.#box.value].filter(Boolean).join("\n\n"));
    if (!isPane || document.hasFocus()) this.#box.focus();
  }

  #set(text) {
    this.#box.value = text;
    this.#box.dispatchEvent(new Event("input"));
  }

  #changed() {
    this.#shelf.write(this.#box.value);
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight}px`;
  }
}
