// Makes a double click on a button act once, on every page.

const DOUBLE_CLICK_MS = 500;
let watcher;

/** Keeps the pointer off any other button that comes to lie under it, as the next row's does when a row is deleted. */
function shieldOthers(pressed, { clientX, clientY }) {
  const until = performance.now() + DOUBLE_CLICK_MS;
  const { name, value } = pressed;
  watcher?.disconnect();
  watcher = new MutationObserver((_, self) => {
    const left = until - performance.now();
    if (left <= 0) return self.disconnect();
    const button = document.elementFromPoint(clientX, clientY)?.closest("button");
    // A redraw may keep the element and give it another meaning.
    if (!button || (button === pressed && button.name === name && button.value === value)) return;
    // Use an animation because, unlike a class, it outlasts a redraw and ends by itself.
    button.animate({ pointerEvents: ["none", "none"] }, left);
  });
  watcher.observe(document.body, { subtree: true, childList: true, attributeFilter: ["name", "value", "hidden", "open"] });
}

addEventListener("click", (event) => {
  const button = event.target.closest?.("button");
  // `detail` counts consecutive clicks, and is 0 for the keyboard. Not every touch screen counts, hence `shieldOthers`.
  if (!button || !event.detail) return;
  if (event.detail === 1) return shieldOthers(button, event);
  event.preventDefault();
  event.stopImmediatePropagation();
}, true);
