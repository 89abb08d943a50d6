// Stores the text typed on a card until it is sent. The channel's page and the inbox share it.

import { lastingShelves } from "../shared/storage.js";

/** The stored texts, keyed by the `data-stored-as` of their boxes, which is CHANNEL/CARD. */
export const cardTexts = lastingShelves(`cards/${document.body.dataset.me}/`);

/** Stores what is typed on the cards in `root`. Returns a function that refills their boxes after a redraw. */
export function keepCardTexts(root) {
  const boxes = () => [...root.querySelectorAll("[data-stored-as]")];
  const stored = (box) => cardTexts.read(box.dataset.storedAs)?.text ?? "";
  root.addEventListener("input", ({ target: { dataset, value } }) => {
    cardTexts.write(dataset.storedAs, value ? { text: value, at: Date.now() } : null);
  });
  cardTexts.onChange((id) => boxes().forEach((box) => box.dataset.storedAs === id && (box.value = stored(box))));
  return () => boxes().forEach((box) => (box.value ||= stored(box)));
}

/** Joins a chosen option and any typed text, so that "This one, but only on staging" does not become "This one". */
export const optionWith = (option, text) => [option, text.trim()].filter(Boolean).join("\n\n");
