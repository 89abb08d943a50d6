// The Ctrl+K switcher, which searches the navigation's links and the channels for which the list has no room.

import { channelLabels } from "./channel-names.js";

const MOST_UNLISTED = 50;
const dialog = document.getElementById("switcher");
const box = dialog.querySelector("input");
const list = dialog.querySelector("div");
const plain = (text) => text.toLowerCase().replace(/[\s#_-]/g, "");
let unlisted = [];
let loading;
export const urgency = (link) => (link.querySelector(".mentioned") ? 2 : link.querySelector(".mark") ? 1 : 0);

/** Scores how well typed text matches a name: 3 for all of it, 2 for a part of it, 1 for its letters in order. */
function fit(name, typed) {
  let at = 0;
  return name === typed ? 3 : name.includes(typed) ? 2 : +[...typed].every((letter) => (at = name.indexOf(letter, at) + 1));
}

function linkTo([name, label]) {
  const span = (className, textContent) => Object.assign(document.createElement("span"), { className, textContent });
  const link = Object.assign(document.createElement("a"), { href: `/channels/${name}` });
  link.append(Object.assign(span("hash", label[0]), { ariaHidden: true }), span("name", label.slice(1)));
  return link;
}

async function loadUnlisted() {
  if (!document.querySelector("#nav .has-more")) return;
  unlisted = await channelLabels().catch(() => unlisted);
  // Do not move a choice that was made with the arrow keys.
  const chosen = list.querySelector("[aria-selected=true]:not(:first-child)");
  offer();
  const same = chosen && [...list.children].find((each) => each.href === chosen.href);
  if (same) choose(same);
}

function offer() {
  const words = box.value.trim();
  const fitOf = (name) => fit(plain(name), plain(words));
  const score = (link) => fitOf(link.querySelector(".name").textContent);
  const listed = [...document.querySelectorAll("#nav :is(li, .me) a")];
  const paths = new Set(listed.map((link) => link.pathname));
  const others = (words ? unlisted : [])
    .map(([name, label]) => [name, label, fitOf(label.slice(1))])
    .filter(([name, , fits]) => fits && !paths.has(`/channels/${name}`))
    .sort((a, b) => b[2] - a[2])
    .slice(0, MOST_UNLISTED);
  const links = [...listed.filter(score), ...others.map(linkTo)]
    .sort((a, b) => score(b) - score(a) || urgency(b) - urgency(a) || !a.id - !b.id)
    .map((link) => link.cloneNode(true));
  if (words) {
    const href = `/search?${new URLSearchParams({ q: words })}`;
    links.push(Object.assign(document.createElement("a"), { href, textContent: `Search for “${words}”` }));
  }
  list.replaceChildren(...links.map((link, at) => Object.assign(link, { id: `go-${at}`, role: "option", tabIndex: -1 })));
  choose(links[0]);
}

function choose(option) {
  for (const each of list.children) each.ariaSelected = each === option;
  box.setAttribute("aria-activedescendant", option.id);
  option.scrollIntoView({ block: "nearest" });
}

/** Follows the chosen link. Someone who types quickly may press Enter before the names have come. */
async function go() {
  if (box.value.trim()) await loading;
  if (dialog.open) dialog.close(), list.querySelector("[aria-selected=true]").click();
}

dialog.addEventListener("show", () => {
  box.value = "";
  offer();
  loading = loadUnlisted();
});
box.addEventListener("input", offer);
box.addEventListener("keydown", (event) => {
  const chosen = list.querySelector("[aria-selected=true]");
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Enter") go();
  else if (event.key === "ArrowDown") choose(chosen.nextSibling ?? list.firstChild);
  else if (event.key === "ArrowUp") choose(chosen.previousSibling ?? list.lastChild);
  else return;
  event.preventDefault();
});
