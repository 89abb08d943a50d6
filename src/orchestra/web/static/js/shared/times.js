// Shows times in the reader's zone, also those that are drawn later. The server writes them in UTC.
// `<time data-local>` gets the local time as its text, and `<time data-local="title">` as its title.

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const LOCAL = "time[data-local]";

function localise(time) {
  const at = new Date(time.dateTime);
  // The date may be invalid, because a commit's date is whatever its author wrote.
  if (isNaN(at)) return;
  const property = time.dataset.local === "title" ? "title" : "textContent";
  const text = MOMENT.format(at);
  if (time[property] !== text) time[property] = text;
}

new MutationObserver((changes) => {
  for (const { target, addedNodes } of changes) {
    const time = (target instanceof Element ? target : target.parentElement)?.closest(LOCAL);
    if (time) localise(time);
    for (const node of addedNodes) {
      if (node instanceof Element) (node.matches(LOCAL) ? [node] : node.querySelectorAll(LOCAL)).forEach(localise);
    }
  }
}).observe(document.body, { subtree: true, childList: true, characterData: true, attributeFilter: ["datetime", "title"] });

document.querySelectorAll(LOCAL).forEach(localise);
// Filter by days in the reader's time zone, in which times are shown too.
for (const field of document.querySelectorAll("input[type=hidden][name=time_zone]")) field.value = MOMENT.resolvedOptions().timeZone;
