// Formats times in the reader's time zone, and runs the page's elapsed-time counters.

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
// Timers start by the server's clock, and this device's may be wrong.
const skew = Date.parse(document.getElementById("channel").dataset.now) - Date.now();

export function localise(time) {
  const at = new Date(time.dateTime);
  time.title = MOMENT.format(at);
  time.textContent = CLOCK.format(at);
}

function dayName(day) {
  const ago = Math.round((new Date().setHours(0, 0, 0, 0) - day) / 86_400_000);
  return ["Today", "Yesterday"][ago] ?? DATE.format(day);
}

function lasting(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  const min = Math.floor(s / 60);
  return min < 1 ? `${s} s` : min < 60 ? `${min} min ${s % 60} s` : `${Math.floor(min / 60)} h ${min % 60} min`;
}

export function tick() {
  for (const it of document.querySelectorAll("[data-since], [data-day]")) {
    const { since, day } = it.dataset;
    const text = since ? lasting(Date.now() + skew - Date.parse(since)) : dayName(Number(day));
    if (it.textContent !== text) it.textContent = text;
  }
}

setInterval(tick, 1000);
