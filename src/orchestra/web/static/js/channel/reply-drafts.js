// Shows replies in progress. A frame carries only the blocks that changed, so a long reply costs no more than a short one.

import { morphChildren, parse } from "../shared/dom.js";

// For each draft's element, how many of its child nodes each block has.
const sizes = new WeakMap();

export function updateDrafts(changes) {
  for (const [id, { kept, blocks }] of Object.entries(changes)) {
    const draft = document.getElementById(id);
    if (!draft) continue;
    const before = (sizes.get(draft) ?? []).slice(0, kept);
    const parsed = blocks.map(parse);
    sizes.set(draft, [...before, ...parsed.map((block) => block.childNodes.length)]);
    const wanted = new DocumentFragment();
    wanted.append(...parsed);
    morphChildren(draft, wanted, before.reduce((sum, size) => sum + size, 0));
  }
}
