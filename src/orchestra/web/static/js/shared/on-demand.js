// Fills each `<details data-load>` while it is open: a turn's tool calls, and each call's arguments and result.

import { request } from "./api.js";
import { morphChildren, parse } from "./dom.js";

/**
 * Starts loading on demand, and returns a function to call after each update of the page. That function reloads the
 * open elements whose version changed, or with `afresh` all of them, as after an erasure.
 */
export function loadOnDemand(channel) {
  let loaded = new WeakMap();
  const loading = new WeakSet();

  async function load(details) {
    const { load: path, version } = details.dataset;
    if (loading.has(details) || loaded.get(details) === version) return;
    const body = details.lastElementChild;
    const record = loaded;
    // A thread's root message belongs to another channel than its page.
    const where = details.closest("[data-channel]")?.dataset.channel ?? channel;
    loading.add(details);
    try {
      morphChildren(body, parse((await request("GET", `/ui/channels/${where}/${path}`)).html));
      record.set(details, version);
    } catch (problem) {
      loaded.delete(details);
      body.textContent = `${problem.message} Close this and open it to try again.`;
      return;
    } finally {
      loading.delete(details);
    }
    // The element's version may have changed during the request, and so may those of the elements inside it.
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
