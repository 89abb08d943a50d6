import { api } from "../api.js";
import { Cards } from "../cards.js";
import { Changes } from "../changes.js";
import { Composer } from "../composer.js";
import { morphChildren, parse, update } from "../dom.js";
import { Lane } from "../lane.js";
import { clearNotices, notify } from "../notices.js";
import { loadOnDemand } from "../on-demand.js";
import { Outbox } from "../outbox.js";
import { startPunchList } from "../punch-list.js";
import { readMark } from "../read-mark.js";
import { shelf } from "../shelf.js";
import { startShell } from "../shell.js";

const page = document.getElementById("channel").dataset;
const { name: channel, layout, me } = page;
let cursor = Number(page.cursor);

const lanes = new Map([...document.querySelectorAll(".lane")].map((root) => [root.dataset.lane, new Lane(root, channel)]));
const markRead = readMark(channel);
const composer = new Composer(document.getElementById("composer"), shelf(`draft/${me}/${channel}`), (text) => {
  clearNotices();
  changes.showChat();
  outbox.send(text);
  lanes.get("front").showEnd();
});
const outbox = new Outbox({
  channel,
  shelf: shelf(`outbox/${me}/${channel}`),
  cursor: () => cursor,
  onEdit: (text) => composer.restore(text),
});
const cards = new Cards(shelf(`cards/${me}/${channel}`));
const loadWhatIsOpen = loadOnDemand(channel);
const changes = new Changes(channel, { onDrawn: loadWhatIsOpen, onChat: () => markRead(cursor) });

function onFrame(frame) {
  for (const entry of [...parse(frame.entries ?? "").children]) {
    lanes.get(entry.dataset.lane)?.put(entry);
    outbox.forget(entry.dataset.clientId);
  }
  if (frame.scene) {
    update(frame.scene);
    cards.changed();
    changes.update();
    loadWhatIsOpen();
  }
  for (const [id, html] of Object.entries(frame.drafts ?? {})) {
    const draft = document.getElementById(id);
    if (draft) morphChildren(draft, parse(html));
  }
  cursor = frame.cursor ?? cursor;
  if (frame.entries && !changes.isShown) markRead(cursor);
}

// On the way down, so that the card is in view when its own listener goes to it.
document.addEventListener("click", ({ target }) => target.closest("#needs-me") && changes.showChat(), true);

// Stop, Continue, Restart, Reopen, Revoke, Move and Discard. What they did comes back through the socket.
document.addEventListener("click", async ({ target }) => {
  const { post, method = "POST", turn, agent, host, done } = target.closest("[data-post]")?.dataset ?? {};
  if (!post) return;
  try {
    await api(method, `channels/${channel}/${post}`, { agent, host_id: host, turn_id: turn && Number(turn) });
    target.closest(".confirm")?.removeAttribute("open");
    if (done) notify(done);
  } catch (problem) {
    notify(problem.message);
  }
});

startPunchList(channel);
if (!changes.isShown) markRead(cursor);
// The draft and the outbox are on their shelves, so loading the page again loses nothing.
startShell({ position: () => ({ channel, cursor, layout }), onFrame, survivesReload: true });
