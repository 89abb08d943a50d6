// What every signed-in page has: the list of channels, kept up to date, and the drawers of a narrow screen.

import { updateChannels } from "./channel-list.js";
import "./double-click.js";
import { isAway, onPresence } from "./presence.js";
import { renew } from "./push.js";
import { clearLastingShelves, lastingShelves } from "./storage.js";
import "./shortcuts.js";
import { follow } from "./socket.js";
import "./times.js";

const assets = document.querySelector("meta[name=assets]").content;
const offline = document.getElementById("offline");
const title = document.title;

/**
 * Starts the navigation and the socket. Only a page that `survivesReload` is reloaded without asking, because a form
 * would lose what was typed into it.
 */
export function startShell({ position = () => ({}), onFrame = () => {}, survivesReload = false } = {}) {
  let hasWorked = false;
  document.querySelector("form.me").addEventListener("submit", signOut);
  follow({
    position: () => ({ assets, path: location.pathname, ...position() }),
    onFrame(frame) {
      hasWorked = true;
      if (frame.channels) updateChannels(frame), count();
      onFrame(frame);
    },
    onConnected(isConnected) {
      offline.hidden = isConnected;
      document.body.dataset.connected = isConnected;
    },
    // Do not reload a page whose socket never worked, or it might reload for ever.
    onGone: () => (survivesReload && hasWorked ? location.reload() : offerReload()),
  });
  document.addEventListener("click", ({ target }) => {
    const drawer = target.closest("[data-toggle]")?.dataset.toggle;
    if (drawer || target.matches(".scrim")) openDrawer(drawer === document.body.dataset.open ? "" : drawer);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && document.body.dataset.open) event.preventDefault(), openDrawer("");
  }, true);
  // Keep the focus from moving beneath an open drawer, where it cannot be seen.
  document.addEventListener("focusin", ({ target }) => {
    const { open } = document.body.dataset;
    if (open && !target.closest(`#${open}, dialog, [data-toggle]`)) openDrawer(""), target.focus();
  });
  onPresence(count);
  count();
  renew().catch(console.warn);
}

function signOut(event) {
  const unsent = lastingShelves("outbox/").all().map(([id]) => `#${id.split("/")[1]}`);
  const question = `Signing out discards your unsent messages in ${[...new Set(unsent)].join(", ")}. Sign out anyway?`;
  if (unsent.length && !confirm(question)) event.preventDefault();
  else clearLastingShelves();
}

function count() {
  const { needs, elsewhere, unread } = document.getElementById("counts").dataset;
  const counts = [needs && `@${needs}`, isAway() ? unread : elsewhere].filter(Boolean).join(" · ");
  document.title = counts ? `(${counts}) ${title}` : title;
  navigator.setAppBadge?.(parseInt(needs) || 0).catch(() => {});
}

function openDrawer(drawer = "") {
  document.querySelector("[data-toggle][aria-expanded=true]")?.focus();
  document.body.dataset.open = drawer;
  document.getElementById(drawer)?.querySelector("button").focus();
  for (const button of document.querySelectorAll("[data-toggle][aria-expanded]")) {
    button.ariaExpanded = button.dataset.toggle === drawer;
  }
}

function offerReload() {
  offline.textContent = "This page is out of date, or you were signed out. Reload it.";
  offline.hidden = false;
}
