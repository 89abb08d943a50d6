// What every signed-in page has: the list of channels, kept up to date, and the drawers of a narrow screen.

import { update } from "./dom.js";
import { follow } from "./socket.js";

const assets = document.querySelector("meta[name=assets]").content;
const offline = document.getElementById("offline");

/** A page with a form passes nothing. It is never loaded again behind its user's back, which would empty the form. */
export function startShell({ position = () => ({}), onFrame = () => {}, onGone = offerReload } = {}) {
  follow({
    position: () => ({ assets, path: location.pathname, ...position() }),
    onFrame(frame) {
      if (frame.channels) update(frame.channels);
      onFrame(frame);
    },
    onConnected(isConnected) {
      offline.hidden = isConnected;
      document.body.dataset.connected = isConnected;
    },
    onGone,
  });
  document.addEventListener("click", ({ target }) => {
    const drawer = target.closest("[data-toggle]")?.dataset.toggle;
    if (drawer || target.matches(".scrim")) openDrawer(drawer === document.body.dataset.open ? "" : drawer);
  });
  document.addEventListener("keydown", ({ key }) => key === "Escape" && openDrawer(""));
}

function openDrawer(drawer = "") {
  document.body.dataset.open = drawer;
  for (const button of document.querySelectorAll("[data-toggle][aria-expanded]")) {
    button.ariaExpanded = button.dataset.toggle === drawer;
  }
}

function offerReload() {
  offline.textContent = "You were signed out, or the server was updated. Reload the page.";
  offline.hidden = false;
}
