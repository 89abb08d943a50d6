// The line under the composer: whom the text would wake, whom it could steer, and what Escape stops.

import { request } from "../shared/api.js";
import { morphChildren, parse } from "../shared/dom.js";
import { notify } from "../channel/notices.js";

const REST_MS = 250;

/** Starts the preview line, and returns a function that brings it up to date. */
export function startOutlook(box, channel, onDrawn) {
  const line = document.getElementById("outlook");
  const ask = (what, body) => request("POST", `/ui/channels/${channel}/${what}`, body, 10_000);
  let isStale, isBusy;

  async function refresh() {
    isStale = true;
    if (isBusy || document.hidden) return;
    isStale = false;
    isBusy = true;
    try {
      morphChildren(line, parse((await ask("outlook", { text: box.value })).html));
      onDrawn();
    } catch (problem) {
      line.firstElementChild.textContent = problem.mayPass ? "" : problem.message;
    }
    setTimeout(() => ((isBusy = false), isStale && refresh()), REST_MS);
  }

  box.addEventListener("input", refresh);
  document.addEventListener("visibilitychange", refresh);
  line.addEventListener("click", ({ target }) => {
    const chain = Number(target.closest("#escape")?.dataset.chain);
    if (chain) ask("escape", { chain }).catch((problem) => notify(problem.message));
  });
  refresh();
  return refresh;
}
