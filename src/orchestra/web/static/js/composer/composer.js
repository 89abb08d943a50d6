// Assembles the composer's parts, and is the channel page's interface to them.

import { Answering } from "./answer-question.js";
import { Composer } from "./text-box.js";
import { Draft } from "./draft.js";
import { Mentions } from "./mentions.js";
import { clearNotices } from "../channel/notices.js";
import { Outbox } from "./outbox.js";
import { startOutlook } from "./send-preview.js";
import { Quote } from "./quote.js";
import { Leftovers } from "./unsent.js";
import { Uploads } from "./uploads.js";

export function startWriting({ channel, me, cursor, onSend }) {
  const form = document.getElementById("composer");
  const box = form.querySelector("textarea");
  const place = `${me}/${channel}`;
  const draft = new Draft(place);
  // Created first, so that it handles key presses before the text box does.
  const mentions = new Mentions(box, channel);
  const uploads = new Uploads(form, channel, draft.part("files"));
  const quote = new Quote(draft.part("quote"), (author, before) => mentions.address(author, before));
  // A thread's own composer has no such checkbox.
  const threading = form.elements.thread;
  const setInThread = (value) => threading && draft.part("inThread").write((threading.checked = Boolean(value)));
  threading?.addEventListener("change", () => setInThread(threading.checked));
  setInThread(draft.part("inThread").read());
  const composer = new Composer(form, draft.part("text"), (text) => {
    if (uploads.holdsBack() || !(text || uploads.files.length)) return false;
    const options = { steer: form.elements.steer?.checked && !uploads.files.length, answers: answering.take() };
    const inThread = threading?.checked;
    clearNotices();
    outbox.send({ text, files: uploads.take(), quote: quote.take(), ...(inThread ? { inThread } : { options }) });
    form.reset();
    setInThread(false);
    onSend();
    return true;
  });
  const answering = new Answering(form, box, me);
  function restore(message) {
    uploads.restore(message.files ?? []);
    if (message.quote) quote.set(message.quote);
    if (message.inThread) setInThread(true);
    composer.restore(message.text);
  }
  const outbox = new Outbox({ channel, place, cursor, onEdit: restore });
  const leftovers = new Leftovers(restore);
  draft.recover(leftovers, restore);

  // Typing or pasting outside a field writes in the box, which may be hundreds of Tab stops away.
  addEventListener("keydown", (event) => {
    const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    const writes = isCommand ? event.key === "v" : /^\S$/u.test(event.key);
    if (writes && !event.target.closest("input, textarea, select, dialog")) box.focus();
  });
  // Warn before leaving with unsent work, because only the channel's page sends it and the storage may be full.
  addEventListener("beforeunload", (event) => (outbox.hasUnsent || uploads.isUploading || !draft.isStored) && event.preventDefault());

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isTaken = event.defaultPrevented || event.repeat || event.isComposing || event.keyCode === 229;
    if (key !== "Escape" || isTaken || document.querySelector("dialog[open], .confirm[open]")) return;
    if (!form.contains(target) && target.matches("input, textarea, select")) return;
    if (!quote.drop()) document.getElementById("escape")?.click();
  });

  return {
    leftovers,
    refresh: startOutlook(box, channel, () => answering.show()),
    arrived(entry) {
      outbox.forget(entry.dataset.clientId);
      quote.follow(entry);
    },
  };
}
