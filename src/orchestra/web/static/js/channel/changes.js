// Switches between the Chat and Changes tabs. The URL holds the current one, so Back and a reload keep it.

import { request } from "../shared/api.js";
import { morphChildren, parse } from "../shared/dom.js";

export class Changes {
  #channel;
  #onDrawn;
  #view = document.getElementById("changes-view");
  #loaded = new WeakMap();
  #loading = new WeakSet();

  /** `onDrawn()` is called when a list of files has arrived, and `onChat()` when the chat comes back into view. */
  constructor(channel, { onDrawn, onChat }) {
    this.#channel = channel;
    this.#onDrawn = onDrawn;
    addEventListener("hashchange", () => {
      // Forget what was loaded, because a turn in progress changes files without any event.
      this.#loaded = new WeakMap();
      this.update();
      if (!this.isShown) onChat();
    });
    this.#view.addEventListener("click", ({ target }) => {
      const part = target.closest("[name=refresh]")?.closest("[data-project]");
      if (!part) return;
      this.#loaded.delete(part);
      this.#load(part);
    });
    this.update();
  }

  get isShown() {
    return location.hash === "#changes" && this.#view.children.length > 0;
  }

  /** Switches to the chat without waiting for `hashchange`, so that the caller can focus something in it. */
  showChat() {
    if (!this.isShown) return;
    location.hash = "chat";
    this.update();
  }

  /** Shows the current tab and loads what is out of date. Call it after each update of the page. */
  update() {
    const tab = this.isShown ? "changes" : "chat";
    document.getElementById("channel").dataset.tab = tab;
    for (const link of document.querySelectorAll("#tabs .tab")) link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
    for (const part of this.#view.children) this.#load(part);
  }

  async #load(part) {
    const { project, version } = part.dataset;
    if (!this.isShown || !part.isConnected || this.#loading.has(part) || this.#loaded.get(part) === version) return;
    const [, status, body] = part.children;
    this.#loading.add(part);
    this.#loaded.set(part, version);
    if (!body.children.length) status.textContent = "Reading the changes…";
    part.querySelector("[name=refresh]").disabled = true;
    try {
      morphChildren(body, parse((await request("GET", `/ui/channels/${this.#channel}/changes/${project}`)).html));
      status.replaceChildren();
      this.#onDrawn();
    } catch (problem) {
      const textContent = problem.message + (body.children.length ? " What follows may be out of date." : "");
      status.replaceChildren(Object.assign(document.createElement("span"), { className: "notice", textContent }));
    }
    part.querySelector("[name=refresh]").disabled = false;
    this.#loading.delete(part);
    // The project's version may have changed during the request.
    this.#load(part);
  }
}
