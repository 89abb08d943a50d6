// The Ctrl+K switcher, which searches the navigation's links.

const dialog = document.getElementById("switcher");
const box = dialog.querySelector("input");
const list = dialog.querySelector("div");
const plain = (text) => text.toLowerCase().replace(/[\s#_-]/g, "");
export const urgency = (link) => (link.querySelector(".mentioned") ? 2 : link.querySelector(".mark") ? 1 : 0);

/** Scores how well typed text matches a name: 3 for all of it, 2 for a part of it, 1 for its letters in order. */
function fit(name, typed) {
  let at = 0;
  return name === typed ? 3 : name.includes(typed) ? 2 : +[...typed].every((letter) => (at = name.indexOf(letter, at) + 1));
}

function offer() {
  const words = box.value.trim();
  const score = (link) => fit(plain(link.querySelector(".name").textContent), plain(words));
  const links = [...document.querySelectorAll("#nav :is(li, .me) a")]
    .filter(score)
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

dialog.addEventListener("show", () => {
  box.value = "";
  offer();
});
box.addEventListener("input", offer);
box.addEventListener("keydown", (event) => {
  const chosen = list.querySelector("[aria-selected=true]");
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Enter") dialog.close(), chosen.click();
  else if (event.key === "ArrowDown") choose(chosen.nextSibling ?? list.firstChild);
  else if (event.key === "ArrowUp") choose(chosen.previousSibling ?? list.lastChild);
  else return;
  event.preventDefault();
});
