// Fills each `<details data-load>` while it is open: a turn's tool calls, and each call's arguments and result.

import { request } from "./api.js";
import { morphChildren, parse } from "./dom.js";

/** Returns a function to call after an update of the page, which may have given one of them a new version.
 * With `afresh`, all are out of date, as after an erasure. */
export function loadOnDemand(channel) {
  let loaded = new WeakMap();
  const loading = new WeakSet();

  async function load(details) {
    const { load: path, version } = details.dataset;
    if (loading.has(details) || loaded.get(details) === version) return;
    const body = details.lastElementChild;
    const record = loaded;
    loading.add(details);
    try {
      morphChildren(body, parse((await request("GET", `/ui/channels/${channel}/${path}`)).html));
      record.set(details, version);
    } catch (problem) {
      loaded.delete(details);
      body.textContent = `${problem.message} Close this and open it to try again.`;
      return;
    } finally {
      loading.delete(details);
    }
    // It may have changed meanwhile, and so may those inside it.
    [details, ...body.querySelectorAll("[data-load][open]")].forEach(load);
  }

  document.addEventListener("toggle", ({ target }) => target.matches("[data-load][open]") && load(target), true);
  return ({ afresh = false } = {}) => {
    if (afresh) {
      loaded = new WeakMap();
      for (const closed of document.querySelectorAll("[data-load]:not([open])")) closed.lastElementChild.replaceChildren();
    }
    document.querySelectorAll("[data-load][open]").forEach(load);
  };
}
