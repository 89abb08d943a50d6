// Everything about writing a message, as the channel's page sees it.

import { Composer } from "./composer.js";
import { Mentions } from "./mentions.js";
import { clearNotices } from "./notices.js";
import { Outbox } from "./outbox.js";
import { startOutlook } from "./outlook.js";
import { Quote } from "./quote.js";
import { lastingShelf, shelf } from "./shelf.js";
import { Uploads } from "./uploads.js";

export function startWriting({ channel, me, cursor, onSend }) {
  const form = document.getElementById("composer");
  const box = form.querySelector("textarea");
  const kept = (what) => lastingShelf(`${what}/${me}/${channel}`);
  // First, so that it has its keys before the composer does.
  const mentions = new Mentions(box, channel);
  const uploads = new Uploads(form, channel, kept("files"));
  const quote = new Quote(kept("quote"), (author) => mentions.address(author));
  const composer = new Composer(form, kept("draft"), (text) => {
    if (uploads.holdsBack() || !(text || uploads.files.length)) return false;
    const steer = form.elements.steer?.checked && !uploads.files.length;
    clearNotices();
    outbox.send(text, { files: uploads.take(), quote: quote.take(), steer });
    form.reset();
    onSend();
    return true;
  });
  const outbox = new Outbox({
    channel,
    cursor,
    // Each tab has its own, or two would overwrite each other's unsent messages.
    shelf: shelf(`outbox/${me}/${channel}`),
    onEdit(text, extras) {
      uploads.restore(extras.files);
      quote.set(extras.quote);
      composer.restore(text);
    },
  });

  // Typing or pasting outside a field writes in the box, which may be hundreds of Tab stops away.
  addEventListener("keydown", (event) => {
    const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    const writes = isCommand ? event.key === "v" : /^\S$/u.test(event.key);
    if (writes && !event.target.closest("input, textarea, select, dialog")) box.focus();
  });
  // Only this page tries again, and a tab that is closed takes its shelves along.
  addEventListener("beforeunload", (event) => (outbox.hasUnsent || uploads.isUploading) && event.preventDefault());

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isTaken = event.defaultPrevented || event.repeat || event.isComposing || event.keyCode === 229;
    if (key !== "Escape" || isTaken || document.querySelector("dialog[open], .confirm[open]")) return;
    if (!form.contains(target) && target.matches("input, textarea, select")) return;
    if (!quote.take()) document.getElementById("escape")?.click();
  });

  return {
    refresh: startOutlook(box, channel),
    arrived(entry) {
      outbox.forget(entry.dataset.clientId);
      quote.follow(entry);
    },
  };
}
