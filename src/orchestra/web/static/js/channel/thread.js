// Handles what only a thread's page has: its root message, Resolve and Follow.

import { api } from "../shared/api.js";
import { parse } from "../shared/dom.js";
import { sentence } from "../forms/field-errors.js";
import { divider, dressText, unfold } from "./entry-decorations.js";
import { notify } from "./notices.js";

/** Resolves a thread. If that would stop work, it names the work and asks first. */
async function resolve(thread, confirmed = []) {
  try {
    await api("POST", `channels/${thread}/close`, { status: "finished", confirmed });
  } catch ({ consequences, message }) {
    if (!consequences) return notify(message);
    const question = ["Resolve this thread?", ...consequences.map(({ text }) => sentence(text))].join("\n\n");
    if (confirm(question)) await resolve(thread, consequences.map(({ key }) => key));
  }
}

/** Returns a function to call with each frame of the socket. */
export function startThread(thread) {
  const root = document.getElementById("root");
  const button = document.getElementById("follow");

  function showFollowing(follows) {
    button.toggleAttribute("data-follows", follows);
    button.textContent = follows ? "Unfollow" : "Follow";
    // An admin joins the channel by writing in one of its threads.
    if (follows) button.hidden = false;
  }

  function showRoot(html) {
    const entry = parse(html).firstElementChild;
    dressText(entry);
    if (root.querySelector(".fold[aria-expanded=true]")) unfold(entry);
    if (entry.isEqualNode(root.firstElementChild)) return;
    const hadFocus = root.contains(document.activeElement);
    root.replaceChildren(entry);
    if (hadFocus) entry.focus({ preventScroll: true });
  }

  button.addEventListener("click", () => {
    const follows = !button.hasAttribute("data-follows");
    api(follows ? "PUT" : "DELETE", `channels/${thread}/follow`).then(() => showFollowing(follows), ({ message }) => notify(message));
  });
  document.addEventListener("click", ({ target }) => target.closest("[data-resolve]") && resolve(thread));
  dressText(root.firstElementChild);
  // The lane names the days of the replies only.
  const day = new Date(root.firstElementChild.dataset.at).setHours(0, 0, 0, 0);
  if (day !== new Date().setHours(0, 0, 0, 0)) {
    root.before(divider("day"));
    root.previousSibling.dataset.day = day;
  }

  return (frame) => {
    if (frame.root) showRoot(frame.root);
    if ("follows" in frame) showFollowing(frame.follows);
  };
}
