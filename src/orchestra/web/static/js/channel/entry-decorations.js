// Adds to an entry what only the browser knows: the local time and day, and which entry precedes it.

import { localise } from "../shared/clock.js";
import { fromTemplate } from "../shared/dom.js";

const GROUP_MS = 5 * 60_000;

export const divider = (className, textContent) => Object.assign(document.createElement("p"), { className, textContent });

export function dress(entry) {
  if (!entry?.dataset.at || entry.hidden) return;
  const at = new Date(entry.dataset.at);
  markDay(entry, new Date(at).setHours(0, 0, 0, 0));
  const before = entry.previousElementSibling.dataset;
  const goesOn = entry.matches("[data-author]:not(.mentions-me, :has(.thread-line))") && before.author === entry.dataset.author;
  entry.classList.toggle("grouped", goesOn && at - new Date(before.at) < GROUP_MS);
  dressText(entry);
}

/** Does the part of `dress` that does not depend on the entry's place in a lane. */
export function dressText(entry) {
  entry.querySelectorAll("time").forEach(localise);
  for (const pre of entry.querySelectorAll(".prose pre:not(:has(button))")) pre.append(fromTemplate("copy-code"));
  // Make code blocks and tables focusable, so that the keyboard can scroll them sideways.
  for (const wide of entry.querySelectorAll(".prose :is(pre > code, table)")) wide.tabIndex = 0;
}

function markDay(entry, day) {
  const mark = entry.parentNode.querySelector(`[data-day="${day}"]`) ?? divider("day");
  mark.dataset.day = day;
  if (!mark.isConnected || entry.compareDocumentPosition(mark) & Node.DOCUMENT_POSITION_FOLLOWING) entry.before(mark);
}

export function unfold(entry, isOpen = true) {
  const button = entry.querySelector(".fold");
  if (!button) return;
  button.previousElementSibling.classList.toggle("folded", !isOpen);
  button.ariaExpanded = isOpen;
  button.textContent = isOpen ? "Show less" : "Show all";
}
