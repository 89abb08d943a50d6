// Keeps a value through a reload of the tab. Storage may be full or switched off; the page works without it.

export function shelf(key) {
  return {
    read() {
      try {
        return JSON.parse(sessionStorage.getItem(key));
      } catch {
        return null;
      }
    },
    write(value) {
      try {
        sessionStorage.setItem(key, JSON.stringify(value));
      } catch (error) {
        console.warn(`${key} will not survive a reload`, error);
      }
    },
  };
}
