// Tells the server how far a channel has been read. A tab that nobody is looking at marks nothing as read.

import { api } from "../shared/api.js";
import { isAway, onPresence } from "../shared/presence.js";

/** Returns a function to call whenever `seen()` may have grown. */
export function readMark(channel, seen) {
  let marked = 0;
  let isSending = false;

  async function send() {
    if (isSending) return;
    isSending = true;
    try {
      // Wait a microtask, because the caller may be about to scroll.
      await null;
      for (let seq; !isAway() && (seq = seen()) > marked; marked = seq) {
        await api("POST", `channels/${channel}/read`, { seq });
      }
    } catch {
      // The channel stays unread until the next message or visit marks it.
    }
    isSending = false;
  }

  onPresence(send);
  return send;
}
