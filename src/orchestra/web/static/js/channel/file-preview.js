// Shows the preview of an attachment or a workspace's file in a dialog, and says why a download is refused.

import { request } from "../shared/api.js";
import { parse } from "../shared/dom.js";
import { notify } from "./notices.js";

const dialog = document.getElementById("preview");
const [, body, status] = dialog.children;
let shown = null;

async function show(url) {
  shown = url;
  const answer = await request("GET", url).catch((problem) => problem);
  if (shown !== url) return;
  const hadFocus = body.contains(document.activeElement);
  body.replaceChildren(parse(answer.html ?? ""));
  status.textContent = answer.message ?? "";
  if (hadFocus) dialog.querySelector("[name=source]")?.focus();
  body.querySelector("img")?.addEventListener("error", () => (status.textContent = "The image could not be shown."));
}

/** Reads the open preview again, so that a file whose message was redacted goes from it too. */
export function refreshPreview() {
  if (dialog.open) show(new URL(shown));
}

/** Downloads a workspace's file. It asks first, because a browser would not show why the server refuses one. */
async function download(href) {
  const refusal = await fetch(href).then(
    (answer) => (answer.ok ? answer.body.cancel() : answer.json().then(({ detail }) => `Not downloaded: ${detail}.`)),
  ).catch(() => "The server cannot be reached.");
  if (!refusal) Object.assign(document.createElement("a"), { href, download: "" }).click();
  else if (dialog.open) status.textContent = refusal;
  else notify(refusal);
}

/** Returns the link to a file that was clicked. One in a message's text stands for that message's attachment. */
function fileLink(target) {
  const link = target.closest("a[href]");
  if (link?.matches("[data-preview], [download]")) return link;
  return [...(link?.closest(".message")?.querySelectorAll("[data-preview]") ?? [])].find(({ href }) => href === link.href);
}

document.addEventListener("click", (event) => {
  const link = fileLink(event.target);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (link.dataset.preview) {
    event.preventDefault();
    body.replaceChildren();
    status.textContent = "Reading…";
    dialog.showModal();
    show(new URL(link.dataset.preview, location));
  } else if (link.pathname.endsWith("/files/content")) {
    event.preventDefault();
    download(link.href);
  }
});

dialog.addEventListener("click", ({ target }) => {
  const button = target.closest("[name=source]");
  if (!button) return;
  const url = new URL(shown);
  url.searchParams.set("source", button.value);
  show(url);
});

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  shown = null;
  body.replaceChildren();
});
