// Tracks whether someone is looking at this tab. A tab left open beside an editor must not mark mentions as read.

const hasWindows = matchMedia("(hover: hover)");

export const isAway = () => document.hidden || (hasWindows.matches && !top.document.hasFocus());

export function onPresence(listener) {
  document.addEventListener("visibilitychange", listener);
  for (const type of ["focus", "blur"]) addEventListener(type, listener);
}
