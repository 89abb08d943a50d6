// Shows a job's output in a dialog, and keeps it up to date while the job runs.

import { request } from "../shared/api.js";
import { tick } from "../shared/clock.js";
import { morphChildren, parse } from "../shared/dom.js";

const EVERY_MS = 1000;
const channel = document.getElementById("channel").dataset.name;
const dialog = document.getElementById("job");
const status = dialog.querySelector("[role=status]");
const body = dialog.lastElementChild;
let opening = 0;

/** Updates the dialog. Returns false if it skipped a pane because the reader has scrolled up or selected text in it. */
function draw(html) {
  const wanted = parse(html);
  const selection = getSelection();
  const isRead = (pane) => pane.scrollTop < -8 || (!selection.isCollapsed && pane.contains(selection.anchorNode));
  const held = [...body.querySelectorAll(".output[id]")].filter(isRead);
  for (const { id } of held) wanted.getElementById(id)?.toggleAttribute("data-kept");
  morphChildren(body, wanted);
  tick();
  status.textContent = held.length ? "Paused while you read." : "";
  return !held.length;
}

async function follow(id) {
  const mine = ++opening;
  body.replaceChildren();
  status.textContent = "Reading…";
  dialog.showModal();
  while (dialog.open && mine === opening) {
    const answer = document.hidden || await request("GET", `/ui/channels/${channel}/jobs/${id}`).catch((problem) => problem);
    if (mine !== opening) return;
    if (answer instanceof Error) {
      status.textContent = answer.message;
      if (!answer.mayPass) return;
    } else if (answer.html && draw(answer.html) && answer.is_final) return;
    await new Promise((wake) => setTimeout(wake, EVERY_MS));
  }
}

document.addEventListener("click", ({ target }) => {
  const id = target.closest("[data-job]")?.dataset.job;
  if (id) follow(id);
});
