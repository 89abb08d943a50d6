// Stores what is typed on a card, for its channel's page and the inbox alike, until it is sent.

import { lastingShelves } from "../shared/storage.js";

/** Each box's `data-stored-as` is CHANNEL/CARD. */
export const cardTexts = lastingShelves(`cards/${document.body.dataset.me}/`);

/** Returns a function that fills the boxes again, for when cards have been drawn. */
export function keepCardTexts(root) {
  const boxes = () => [...root.querySelectorAll("[data-stored-as]")];
  const stored = (box) => cardTexts.read(box.dataset.storedAs)?.text ?? "";
  root.addEventListener("input", ({ target: { dataset, value } }) => {
    cardTexts.write(dataset.storedAs, value ? { text: value, at: Date.now() } : null);
  });
  cardTexts.onChange((id) => boxes().forEach((box) => box.dataset.storedAs === id && (box.value = stored(box))));
  return () => boxes().forEach((box) => (box.value ||= stored(box)));
}

/** "This one, but only on staging" must not become a plain "This one". */
export const optionWith = (option, text) => [option, text.trim()].filter(Boolean).join("\n\n");
