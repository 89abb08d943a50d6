// Fetches the names of all the channels that someone may see. A page holds only a few, so this is done on demand.

import { request } from "./api.js";

const TIMEOUT_MS = 10_000;

/** Returns each channel's name with its label. */
export const channelLabels = async () => Object.entries((await request("GET", "/ui/channel-names", undefined, TIMEOUT_MS)).labels);

document.addEventListener("focusin", async ({ target: { list } }) => {
  if (list?.id !== "channel-names" || list.children.length) return;
  const found = await channelLabels().catch(() => []);
  list.replaceChildren(...found.map(([name, label]) => new Option(label.startsWith("@") ? label : "", name)));
});
