// Everything about writing a message, as the channel's page sees it.

import { Composer } from "./composer.js";
import { clearNotices } from "./notices.js";
import { Outbox } from "./outbox.js";
import { shelf } from "./shelf.js";

export function startWriting({ channel, me, cursor, onSend }) {
  const composer = new Composer(document.getElementById("composer"), shelf(`draft/${me}/${channel}`), (text) => {
    clearNotices();
    outbox.send(text);
    onSend();
  });
  const outbox = new Outbox({ channel, cursor, shelf: shelf(`outbox/${me}/${channel}`), onEdit: (text) => composer.restore(text) });
  return { arrived: (entry) => outbox.forget(entry.dataset.clientId), refresh() {} };
}
