import { api } from "../shared/api.js";
import { Cards } from "../channel/cards.js";
import { Changes } from "../channel/changes.js";
import { tick } from "../shared/clock.js";
import { startDirectButtons } from "../shared/direct.js";
import { parse, update } from "../shared/dom.js";
import { unfold } from "../channel/entry-decorations.js";
import "../channel/erasure.js";
import { refreshPreview } from "../channel/file-preview.js";
import { updateFiles } from "../channel/files.js";
import "../channel/jobs.js";
import { Lane } from "../channel/lane.js";
import "../channel/message-actions.js";
import "../channel/message-editor.js";
import { notify } from "../channel/notices.js";
import { loadOnDemand } from "../shared/on-demand.js";
import { isPane, readingStarted, showPane } from "../channel/pane.js";
import { isAway, onPresence } from "../shared/presence.js";
import { startPunchList } from "../channel/punch-list.js";
import { readMark } from "../channel/read-mark.js";
import { updateDrafts } from "../channel/reply-drafts.js";
import { startShell } from "../shared/navigation.js";
import { currentTab, showChat, showTab } from "../channel/tabs.js";
import { startThread } from "../channel/thread.js";
import { startThreadLines } from "../channel/thread-lines.js";
import { startWriting } from "../composer/composer.js";

const page = document.getElementById("channel").dataset;
const { name: channel, layout, me } = page;
let cursor = Number(page.cursor);
// The cursor at which entries last arrived. Other events add nothing to read.
let shown = cursor;

const isReading = readingStarted(page.unread);
const markRead = readMark(channel, () => (currentTab() === "chat" && isReading() ? front.seen(shown) : 0));
const lanes = new Map([...document.querySelectorAll(".lane")].map((root) => [root.dataset.lane, new Lane(root, channel, markRead)]));
const front = lanes.get("front");
const showEnd = () => (showChat(), front.showEnd());
const writing = startWriting({ channel, me, cursor: () => cursor, onSend: showEnd });
const cards = new Cards(channel, writing.leftovers);
const loadWhatIsOpen = loadOnDemand(channel);
const changes = new Changes(channel, loadWhatIsOpen);
addEventListener("hashchange", () => currentTab() === "chat" && markRead());
const isThread = Boolean(document.getElementById("root"));
const updateThreads = isThread ? startThread(channel) : startThreadLines(channel);
if (isThread) showPane();

// The first message that comes while nobody is looking gets the unread line.
let wasAway = isAway() && !page.unread;
onPresence(() => (wasAway = isAway()));

function onFrame(frame) {
  for (const entry of [...parse(frame.entries ?? "").children]) {
    const seq = entry.matches(".message, .note") && entry.dataset.lane === "front" && Number(entry.dataset.seq);
    lanes.get(entry.dataset.lane)?.put(entry);
    writing.arrived(entry);
    if (seq && wasAway) front.markUnread(seq);
    if (seq) wasAway = false;
  }
  updateThreads(frame);
  if (frame.erased) loadWhatIsOpen({ afresh: true });
  if (frame.erased) refreshPreview();
  if (frame.state) {
    update(frame.state);
    cards.changed();
    showTab();
    changes.update();
    loadWhatIsOpen();
  }
  updateFiles(frame);
  updateDrafts(frame.drafts ?? {});
  cursor = frame.cursor ?? cursor;
  if (frame.cursor) writing.refresh();
  if (frame.entries) {
    shown = cursor;
    markRead();
  }
  if (frame.entries || frame.state) tick();
}

/** Highlights the message or card with this seq, if it is loaded. */
function goTo(seq) {
  const it = document.querySelector(`.lane[data-newer=""] .ask[data-seq="${seq}"], .entries > [data-seq="${seq}"]:not([hidden])`);
  if (!it) return false;
  showChat();
  // On a narrow screen the side panel is a drawer, which must be open only if the target is in it.
  if (Boolean(it.closest("#side")) !== (document.body.dataset.open === "side")) {
    const toggle = document.querySelector(".bar .opens-side");
    if (toggle.offsetParent) toggle.click();
  }
  document.querySelector(".linked")?.classList.remove("linked");
  it.classList.add("linked");
  unfold(it);
  lanes.get(it.closest(".lane").dataset.lane).show(seq, it);
  if (!isPane || document.hasFocus()) it.focus({ preventScroll: true });
  return true;
}

document.addEventListener("click", (event) => {
  if (event.target.closest("#needs-me")) showEnd().then(() => cards.showMine());
  const link = event.target.closest("a");
  const seq = link?.href.startsWith(`${location.origin}/channels/${channel}?at=`) && Number(link.search.slice(4));
  if (seq && !event.ctrlKey && !event.metaKey && goTo(seq)) event.preventDefault();
});

const NOTHING_RETRIED =
  "Nothing was retried. Retry all leaves turns that are over a day old, that another agent is dealing with, " +
  "or that you cannot retry.";

// Handles Stop, Continue, Restart, Retry, Reopen, Revoke, Move and Discard. Results come back through the socket.
document.addEventListener("click", async ({ target }) => {
  const { post, method = "POST", turn, agent, host, done, ask } = target.closest("[data-post]")?.dataset ?? {};
  if (!post || (ask && !confirm(ask))) return;
  try {
    const body = { agent, host_id: host, turn_id: turn && Number(turn) };
    const answer = await api(method, `channels/${channel}/${post}`, body);
    if (post === "retry-outage" && !answer.turn_ids.length) notify(NOTHING_RETRIED);
    target.closest(".confirm")?.removeAttribute("open");
    if (done) notify(done);
  } catch (problem) {
    notify(problem.message);
  }
});

startPunchList(channel);
startDirectButtons(notify);
// The draft and the outbox are in the browser's storage, so a reload loses nothing.
startShell({ position: () => ({ channel, cursor, layout }), onFrame, survivesReload: true });

const [unread, linked] = [Number(page.unread), Number(page.linkTo)];
if (unread) front.markUnread(unread);
tick();
if (linked) {
  if (!document.querySelector(`[data-card][data-seq="${linked}"]`)) for (const lane of lanes.values()) lane.show(linked);
  if (!goTo(linked)) notify("The link leads to nothing that you can see here.");
} else if (unread) front.show(unread, document.querySelector(".unread-line"));
markRead();
