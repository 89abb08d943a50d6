// Keeps values in the browser's storage. It may be full or switched off; the page works without it.

const LASTING = "lasting/";
const SIGNED_OUT = "signed-out";

// A tab that is still open must not write back what signing out has removed.
let isSignedOut = false;
addEventListener("storage", ({ key }) => (isSignedOut ||= key === SIGNED_OUT));

/** Returns a reader and writer for one stored value. By default it survives a reload. Writing null removes it. */
export function shelf(key, storage = "sessionStorage") {
  return {
    read() {
      try {
        return JSON.parse(window[storage].getItem(key));
      } catch {
        return null;
      }
    },
    /** Returns whether it was stored. */
    write(value) {
      try {
        if (value === null) window[storage].removeItem(key);
        else if (!isSignedOut) window[storage].setItem(key, JSON.stringify(value));
        return true;
      } catch (error) {
        console.warn(`${key} will not survive a reload`, error);
        return false;
      }
    },
  };
}

/**
 * Returns a group of stored values that all tabs share until sign-out. Each has its own key, so no tab overwrites
 * another's.
 */
export function lastingShelves(group) {
  const prefix = LASTING + group;
  const at = (id) => shelf(prefix + id, "localStorage");
  return {
    read: (id) => at(id).read(),
    write: (id, value) => at(id).write(value),
    /** Returns every value as `[id, value]`, oldest first. */
    all() {
      try {
        const ids = Object.keys(localStorage).flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []));
        return ids.map((id) => [id, at(id).read()]).filter(([, value]) => value).sort(([, a], [, b]) => a.at - b.at);
      } catch {
        return [];
      }
    },
    /** Calls the listener with the id of each value that another tab changes. */
    onChange: (listener) => addEventListener("storage", ({ key }) => key?.startsWith(prefix) && listener(key.slice(prefix.length))),
  };
}

export function clearLastingShelves() {
  shelf(SIGNED_OUT, "localStorage").write(Date.now());
  const shelves = lastingShelves("");
  for (const [id] of shelves.all()) shelves.write(id, null);
}

// `randomUUID` exists only on HTTPS and localhost.
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
