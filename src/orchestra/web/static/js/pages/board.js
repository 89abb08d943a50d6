import { api } from "../shared/api.js";
import { morphChildren, parse } from "../shared/dom.js";
import { startShell } from "../shared/navigation.js";

// A busy thread changes many times a second, and each load costs the server a whole board.
const REST_MS = 1_000;
// Times such as "5 min ago" change with no event.
const AGE_MS = 60_000;
const board = document.getElementById("board");
const problem = document.getElementById("problem");
let isStale = false;
let isLoading = false;

async function load() {
  const response = await fetch(location.href);
  // The reader has lost access to the channel, and the page that loads says so.
  if (response.status === 404) return location.reload();
  const wanted = parse(await response.text()).getElementById("board");
  if (!wanted) return;
  const focused = board.contains(document.activeElement) && document.activeElement.id;
  morphChildren(board, wanted);
  // A card that moves to another stage is a new element.
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function redraw() {
  isStale = true;
  if (isLoading) return;
  isLoading = true;
  // A hidden tab loads nothing. It connects again when it is shown, and is then told to.
  while (isStale && !document.hidden) {
    isStale = false;
    await load().catch(console.warn);
    await new Promise((resolve) => setTimeout(resolve, REST_MS));
  }
  isLoading = false;
}

board.addEventListener("click", async ({ target }) => {
  const { read, through } = target.closest("[data-read]")?.dataset ?? {};
  if (!read) return;
  problem.textContent = "";
  await api("POST", read, { through: Number(through) }).catch(({ message }) => (problem.textContent = message));
});

setInterval(redraw, AGE_MS);
startShell({ onFrame: (frame) => (frame.board || frame.erased) && redraw(), survivesReload: true });
