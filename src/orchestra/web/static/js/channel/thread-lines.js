// Opens threads from a channel's messages, and keeps the lines under root messages up to date.
// The socket says which threads have changed, and this asks for the lines of those that are on the page.

import { api, request } from "../shared/api.js";
import { parse, update } from "../shared/dom.js";
import { notify } from "./notices.js";

const REST_MS = 250;
const RETRY_MS = 3_000;
const AT_ONCE = 100;

const lineOf = (id) => document.getElementById(`thread-${id}`);
const idsIn = (root) => [...root.querySelectorAll("[data-thread]")].map((line) => Number(line.dataset.thread));

/** Returns a function to call with each frame of the socket. */
export function startThreadLines(channel) {
  const list = document.querySelector("#lane-front .entries");
  const stale = new Set();
  let isBusy = false;
  let underWay = [];

  // Send one request at a time, so that an older answer never replaces a newer one.
  async function refresh() {
    if (isBusy || document.hidden || !stale.size) return;
    const ids = (underWay = [...stale].slice(0, AT_ONCE));
    let rest = REST_MS;
    isBusy = true;
    ids.forEach((id) => stale.delete(id));
    try {
      const { html } = await request("POST", `/ui/channels/${channel}/thread-lines`, { ids }, 10_000);
      const found = idsIn(parse(html));
      update(html);
      for (const id of ids) if (!found.includes(id)) lineOf(id)?.remove();
    } catch (problem) {
      if (problem.mayPass) ids.forEach((id) => stale.add(id));
      rest = RETRY_MS;
    }
    underWay = [];
    setTimeout(() => ((isBusy = false), refresh()), rest);
  }

  function changed(ids) {
    for (const id of ids === "all" ? idsIn(list) : ids) if (lineOf(id)) stale.add(id);
    refresh();
  }

  // A thread may have changed between the reading of its root message and that message's arrival here.
  new MutationObserver((changes) => changed(changes.flatMap(({ addedNodes }) => [...addedNodes].filter((it) => it.id).flatMap(idsIn))))
    .observe(list, { childList: true });
  document.addEventListener("visibilitychange", refresh);

  list.addEventListener("click", async ({ target }) => {
    const id = Number(target.closest("[data-thread-on]")?.dataset.threadOn);
    if (!id) return;
    try {
      const { name } = await api("POST", `channels/${channel}/threads`, { message_id: id });
      top.location.assign(`/channels/${name}`);
    } catch (problem) {
      notify(problem.message);
    }
  });

  return ({ threads, erased, read }) => {
    if (threads || erased) changed(erased ? "all" : threads);
    // An answer that is under way may have been made before the read mark moved.
    if (read) changed([...underWay, ...idsIn(list).filter((id) => lineOf(id).querySelector("[data-unread]"))]);
  };
}
