// Shows a channel beside one of its threads. The thread is the page, and the channel is a second page in a frame, so
// each has its own socket, composer and draft, and every address is an ordinary one.

/** Whether this page is the channel in that frame. It must not take the focus from the thread by itself. */
export const isPane = window !== top;

/** Loads a thread's channel once the window is wide enough to show it. */
export function showPane() {
  const frame = document.getElementById("pane");
  const load = () => frame.offsetWidth && !frame.src && (frame.src = frame.dataset.src);
  // A proxy may forbid frames. The thread then takes the whole width.
  frame.addEventListener("load", () => frame.src && !frame.contentDocument?.getElementById("channel") && frame.remove());
  new ResizeObserver(load).observe(frame);
}

/**
 * Returns a function that says whether the page may mark messages as read. The pane opens at a root message without
 * being asked to, so it must not mark the unread messages above that, or their mentions would leave the inbox unseen.
 */
export function readingStarted(hasUnread) {
  let hasStarted = !isPane || !hasUnread;
  return () => {
    const line = document.querySelector(".unread-line");
    return (hasStarted ||= line?.getBoundingClientRect().top >= line?.closest(".lane").getBoundingClientRect().top);
  };
}

if (isPane) {
  // A link replaces the whole window, unless it only switches between the pane's tabs.
  addEventListener("click", ({ target }) => {
    const link = target.closest("a[href]:not([target], [href^='#'])");
    if (link) link.target = "_top";
  }, true);
  // Only the page that has the focus hears that the window gains or loses it, and both mark messages as read.
  for (const [from, to] of [[window, top], [top, window]]) {
    for (const type of ["focus", "blur"]) from.addEventListener(type, ({ isTrusted }) => isTrusted && to.dispatchEvent?.(new Event(type)));
  }
}
