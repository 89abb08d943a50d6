// Fills the Files tab while it shows. The URL holds the folder and its page, so Back goes up again.

import { request } from "../shared/api.js";
import { morphChildren, parse } from "../shared/dom.js";
import { currentTab } from "./tabs.js";

const channel = document.getElementById("channel").dataset.name;
const view = document.getElementById("files-view");

/** One part of the tab. `wanted()` returns the address of what it should show, and a version that says when to reload. */
class Part {
  #root;
  #wanted;
  #asked = null;
  #drawn = null;
  #isLoading = false;

  constructor(root, wanted) {
    this.#root = root;
    this.#wanted = wanted;
  }

  forget() {
    this.#asked = null;
  }

  async load() {
    if (!this.#root || currentTab() !== "files" || this.#isLoading) return;
    const { path, version } = this.#wanted(this.#root);
    if (this.#asked === `${path} ${version}`) return;
    const [header, status, body] = this.#root.children;
    this.#asked = `${path} ${version}`;
    this.#isLoading = true;
    if (!body.children.length) status.textContent = "Reading…";
    const answer = await request("GET", `/ui/channels/${channel}/${path}`).catch((problem) => problem);
    const isElsewhere = path !== this.#drawn;
    // The link that led here is about to go, and the keyboard's place with it.
    if (isElsewhere && this.#root.contains(document.activeElement)) header.firstElementChild.focus();
    if (answer instanceof Error) {
      const isKept = !isElsewhere && answer.mayPass && body.children.length;
      const textContent = answer.message + (isKept ? " What follows may be out of date." : "");
      status.replaceChildren(Object.assign(document.createElement("span"), { className: "notice", textContent }));
      if (!answer.mayPass && location.hash !== "#files") {
        status.firstChild.append(" ", Object.assign(document.createElement("a"), { href: "#files", textContent: "Go to the top" }));
      }
      if (!isKept) body.replaceChildren();
    } else {
      morphChildren(body, parse(answer.html));
      status.replaceChildren();
    }
    this.#drawn = path;
    this.#isLoading = false;
    // What is wanted may have changed during the request.
    this.load();
  }
}

let before = "";
const attached = new Part(document.getElementById("files-attached"), () => ({ path: `attached${before && `?before=${before}`}` }));
const workspace = new Part(document.getElementById("files-workspace"), ({ dataset }) => ({
  path: `files?${location.hash.split("?")[1] ?? ""}`,
  version: dataset.version,
}));

/** Loads what is out of date. Call it with each frame of the socket. */
export function updateFiles(frame = {}) {
  if (frame.entries || frame.erased || frame.threads) attached.forget();
  if (frame.erased) workspace.forget();
  attached.load();
  workspace.load();
}

addEventListener("hashchange", () => {
  // A turn in progress changes files without any event.
  workspace.forget();
  updateFiles();
});

view.addEventListener("click", ({ target }) => {
  if (target.closest("[name=refresh]")) workspace.forget();
  before = target.closest("[data-before]")?.dataset.before ?? before;
  updateFiles();
});

updateFiles();
