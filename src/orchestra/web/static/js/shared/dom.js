// Puts the server's HTML into the page. Anything else that people or agents wrote goes in as `textContent`.

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

/** Updates each element of the page that has the id of one in `html`. */
export function update(html) {
  for (const wanted of [...parse(html).children]) {
    const element = document.getElementById(wanted.id);
    if (element) morph(element, wanted);
  }
}

/** Brings one element up to date from the page's own address. Loading the page again would lose what is typed in it. */
export async function refresh(id) {
  const wanted = parse(await (await fetch(location.href)).text()).getElementById(id);
  if (wanted) morphChildren(document.getElementById(id), wanted);
}

/** Brings all of the page's main content up to date from its own address. What is typed in a field stays. */
export async function refreshMain() {
  const wanted = parse(await (await fetch(location.href)).text()).querySelector("main");
  if (wanted) morphChildren(document.querySelector("main"), wanted);
}

/** Changes only what differs, so that focus, a selection and a click in progress survive. It skips `kept` nodes. */
export function morphChildren(parent, wanted, kept = 0) {
  const ids = new Set([...wanted.children].map((child) => child.id));
  for (const child of [...parent.children]) if (child.id && !ids.has(child.id)) child.remove();
  let place = parent.childNodes[kept] ?? null;
  for (const child of [...wanted.childNodes]) {
    const match = child.id ? [...parent.children].find((each) => each.id === child.id) : place;
    if (match?.nodeName === child.nodeName && match.id === child.id) {
      while (place !== match) place = removed(place);
      morph(match, child);
      place = match.nextSibling;
    } else {
      parent.insertBefore(child, place);
    }
  }
  while (place) place = removed(place);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function morph(node, wanted) {
  // A form that is being edited keeps showing what its editor saw.
  if (node.isEqualNode(wanted) || node.hasAttribute?.("data-editing")) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (wanted.data.startsWith(node.data)) node.appendData(wanted.data.slice(node.length));
    else node.data = wanted.data;
    return;
  }
  // Keep a `<details>` open or closed as the reader left it.
  if (node.nodeName === "DETAILS") wanted.open = node.open;
  if (node.matches(".linked")) wanted.classList.add("linked");
  for (const { name } of [...node.attributes]) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  // Other code writes the content of a `data-kept` element, such as a draft's text.
  if (!node.hasAttribute("data-kept")) morphChildren(node, wanted);
}
