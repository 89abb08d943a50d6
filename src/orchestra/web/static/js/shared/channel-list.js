// Applies the socket's changes to the sidebar. A socket's first such frame has every part, and later ones what changed.

import { parse, update } from "./dom.js";

/** `order` has the ids of the channels in each list, by the list's id. A row that is new is among the parts. */
export function updateChannels({ channels, order = {} }) {
  const [parts, focused] = [parse(channels), document.activeElement];
  const rowOf = (id) => document.getElementById(`channel-${id}`) ?? parts.getElementById(`channel-${id}`);
  // Find every row first, since one may move from one list to the other.
  const lists = Object.entries(order).map(([id, ids]) => [document.getElementById(id), ids.map(rowOf)]);
  for (const [list, rows] of lists) {
    for (const row of [...list.children]) if (!rows.includes(row)) row.remove();
    rows.forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at] ?? null));
  }
  // A row that moves loses the focus.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  update(channels);
}
