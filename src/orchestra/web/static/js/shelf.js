// Keeps a value through a reload of the tab. Storage may be full or switched off; the page works without it.

const LASTING = "lasting/";

/** It also outlasts the tab, until someone signs out. */
export const lastingShelf = (key) => shelf(LASTING + key, "localStorage");

export function clearLastingShelves() {
  for (const key of Object.keys(localStorage)) if (key.startsWith(LASTING)) localStorage.removeItem(key);
}

export function shelf(key, storage = "sessionStorage") {
  return {
    read() {
      try {
        return JSON.parse(window[storage].getItem(key));
      } catch {
        return null;
      }
    },
    write(value) {
      try {
        window[storage].setItem(key, JSON.stringify(value));
      } catch (error) {
        console.warn(`${key} will not survive a reload`, error);
      }
    },
  };
}
