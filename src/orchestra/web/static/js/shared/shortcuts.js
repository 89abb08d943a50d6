// Handles the keyboard shortcuts that every page has, and the dialogs that they open.

import { urgency } from "./switcher.js";

function toggle(id) {
  const dialog = document.getElementById(id);
  if (dialog.open) return dialog.close();
  dialog.showModal();
  dialog.dispatchEvent(new Event("show"));
}

function step(isUp, toUnread) {
  const links = [...document.querySelectorAll("#channel-list a")];
  if (isUp) links.reverse();
  const next = links.findIndex((link) => link.ariaCurrent) + 1;
  [...links.slice(next), ...links].find((link) => !toUnread || urgency(link))?.click();
}

document.addEventListener("keydown", (event) => {
  const { key = "", target } = event;
  const withControl = (/Mac|iP/.test(navigator.platform) ? event.metaKey : event.ctrlKey) && !event.altKey;
  // Do not navigate from a filled field or a form. On a Mac these keys move the caret, and leaving loses the input.
  const mayLeave = !target.value && !target.closest("form:not(#composer)");
  // On a non-Latin keyboard layout no key is named K, so use the physical key.
  if (withControl && (/^[ -~]$/.test(key) ? key.toLowerCase() === "k" : event.code === "KeyK")) toggle("switcher");
  else if (withControl ? key === "/" : key === "?" && !target.matches("input, textarea, select")) toggle("shortcuts");
  else if (event.altKey && /^Arrow(Up|Down)/.test(key) && mayLeave) step(key === "ArrowUp", event.shiftKey);
  // Escape closes a dialog, and must not also stop an agent.
  else return key === "Escape" && document.querySelector(":modal") && event.stopPropagation();
  event.preventDefault();
  event.stopPropagation();
}, true);

document.addEventListener("click", ({ target }) => {
  const id = target.closest("[data-dialog]")?.dataset.dialog;
  if (id || target.matches("#switcher, #shortcuts")) toggle(id ?? target.id);
});
