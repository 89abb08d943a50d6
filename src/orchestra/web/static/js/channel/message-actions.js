// Lets a reader copy and fold entries, and move between them. The composer handles Reply.

import { Problem, request } from "../shared/api.js";
import { unfold } from "./entry-decorations.js";
import { notify } from "./notices.js";

/** Copies `wanted`, a text or the promise of one, to the clipboard. */
async function copy(wanted, button) {
  try {
    // A page that is served over plain HTTP has no `navigator.clipboard`.
    if (navigator.clipboard && window.ClipboardItem) {
      // Safari allows copying only during the click, so give the clipboard a promise instead of awaiting the text.
      const blob = Promise.resolve(wanted).then((text) => new Blob([text], { type: "text/plain" }));
      await Promise.all([blob, navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })])]);
    } else {
      const text = await wanted;
      addEventListener("copy", (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault()), { once: true });
      document.execCommand("copy");
    }
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), 1500);
  } catch (problem) {
    notify(problem instanceof Problem ? problem.message : "The browser did not allow copying.");
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest(".lane button");
  if (button?.dataset.link) copy(location.origin + button.dataset.link, button);
  if (button?.dataset.source) copy(request("GET", button.dataset.source).then(({ text }) => text), button);
  if (button?.matches(".copy")) copy(button.previousElementSibling.textContent.replace(/\n$/, ""), button);
  if (button?.matches(".fold")) {
    unfold(button.parentNode, button.ariaExpanded === "false");
    if (button.ariaExpanded === "false") button.scrollIntoView({ block: "nearest" });
  }
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const leavesComposer = step < 0 && event.target.matches("#composer :placeholder-shown");
  const from = leavesComposer ? document.getElementById("lane-front") : event.target;
  if (!step || event.altKey || event.shiftKey || event.metaKey || !from.matches(".lane, .entries > *, #root > *")) return;
  const lane = from.closest(".lane");
  const view = lane.getBoundingClientRect();
  const { top, bottom } = from.getBoundingClientRect();
  // Let the arrow keys scroll through an entry that is taller than the lane before moving to the next.
  if (from !== lane && (step < 0 ? top < view.top - 1 : bottom > view.bottom + 1)) return;
  const entries = [...lane.querySelectorAll(":is(#root, .entries) > [data-seq]")].filter((it) => it.offsetParent);
  const next =
    from === lane ? entries.findLast((it) => it.getBoundingClientRect().top < view.bottom) : entries[entries.indexOf(from) + step];
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
});
