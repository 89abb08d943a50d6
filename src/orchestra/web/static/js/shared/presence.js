// Whether someone is looking at this tab. One that is left open beside their editor must not swallow their mentions.

const hasWindows = matchMedia("(hover: hover)");

export const isAway = () => document.hidden || (hasWindows.matches && !document.hasFocus());

export function onPresence(listener) {
  document.addEventListener("visibilitychange", listener);
  for (const type of ["focus", "blur"]) addEventListener(type, listener);
}
