// Tells the server how far a channel has been read. A tab that nobody is looking at reads nothing.

import { api } from "./api.js";

/** Returns a function to call with the cursor whenever messages have arrived. */
export function readMark(channel) {
  let shown = 0;
  let marked = 0;
  let isSending = false;

  async function send() {
    if (isSending || document.hidden) return;
    isSending = true;
    try {
      while (marked < shown && !document.hidden) {
        const seq = shown;
        await api("POST", `channels/${channel}/read`, { seq });
        marked = seq;
      }
    } catch {
      // The channel stays unread until the next message or visit marks it.
    } finally {
      isSending = false;
    }
  }

  document.addEventListener("visibilitychange", send);
  return (cursor) => {
    shown = cursor;
    send();
  };
}
