// Keeps the tab's one WebSocket connected for as long as the page is open.

const REFUSED = 4403;
const OUT_OF_DATE = 4409;
// A socket that is silent for this long is dead, since the server sends something every 20 seconds.
const SILENCE_MS = 50_000;
const LONGEST_WAIT_MS = 8_000;

/**
 * Connects the socket. `position()` gives the point to resume from at each connection, so nothing is missed or
 * repeated.
 */
export function follow({ position, onFrame, onConnected, onGone }) {
  let socket, timer;
  let failures = 0;

  function after(ms, action) {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  }

  function hangUp() {
    clearTimeout(timer);
    if (!socket) return;
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function connect() {
    hangUp();
    const scheme = location.protocol === "https:" ? "wss" : "ws";
    socket = new WebSocket(`${scheme}://${location.host}/ui/live?${new URLSearchParams(position())}`);
    socket.onmessage = ({ data }) => {
      failures = 0;
      after(SILENCE_MS, lost);
      onFrame(JSON.parse(data));
      onConnected(true);
    };
    socket.onclose = ({ code }) => (code === REFUSED || code === OUT_OF_DATE ? (hangUp(), onGone()) : lost());
    after(SILENCE_MS, lost);
  }

  function lost() {
    hangUp();
    onConnected(false);
    after(Math.min(LONGEST_WAIT_MS, 250 * 2 ** failures++) * (0.5 + Math.random() / 2), connect);
  }

  // After a sleep or a change of network, a socket can look open and be dead.
  addEventListener("online", connect);
  addEventListener("pageshow", ({ persisted }) => persisted && connect());
  addEventListener("pagehide", hangUp);
  document.addEventListener("visibilitychange", () => document.hidden || connect());
  connect();
}
