// Makes each `data-direct` button lead to the reader's direct conversation with the agent that it names.

import { api } from "./api.js";

/** `onRefused` is called with the reason. */
export function startDirectButtons(onRefused) {
  document.addEventListener("click", async ({ target }) => {
    const agent = target.closest("[data-direct]")?.dataset.direct;
    if (!agent) return;
    try {
      // The button may be in the frame beside a thread.
      top.location.assign(`/channels/${(await api("POST", `agents/${agent}/direct`)).name}`);
    } catch (problem) {
      onRefused(problem.message);
    }
  });
}
