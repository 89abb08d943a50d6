// Fills the Changes tab while it shows.

import { request } from "../shared/api.js";
import { morphChildren, parse } from "../shared/dom.js";
import { currentTab } from "./tabs.js";

export class Changes {
  #channel;
  #onDrawn;
  #view = document.getElementById("changes-view");
  #loaded = new WeakMap();
  #loading = new WeakSet();

  /** `onDrawn()` is called when a list of files has arrived. */
  constructor(channel, onDrawn) {
    this.#channel = channel;
    this.#onDrawn = onDrawn;
    addEventListener("hashchange", () => {
      // Forget what was loaded, because a turn in progress changes files without any event.
      this.#loaded = new WeakMap();
      this.update();
    });
    this.#view.addEventListener("click", ({ target }) => {
      const part = target.closest("[name=refresh]")?.closest("[data-project]");
      if (!part) return;
      this.#loaded.delete(part);
      this.#load(part);
    });
    this.update();
  }

  /** Loads what is out of date. Call it after each update of the page. */
  update() {
    for (const part of this.#view.children) this.#load(part);
  }

  async #load(part) {
    const { project, version } = part.dataset;
    if (currentTab() !== "changes" || !part.isConnected || this.#loading.has(part) || this.#loaded.get(part) === version) return;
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
