import { api } from "../shared/api.js";
import { refresh, refreshMain } from "../shared/dom.js";
import { onSubmit } from "../forms/form.js";
import { loadOnDemand } from "../shared/on-demand.js";
import { startShell } from "../shared/navigation.js";

const CALENDAR = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const { filters, review } = document.forms;

function dress() {
  for (const time of document.querySelectorAll("main time")) time.textContent = CALENDAR.format(new Date(time.dateTime));
  for (const wide of document.querySelectorAll(".prose :is(pre > code, table)")) wide.tabIndex = 0;
}

async function redraw(id) {
  await refresh(id).catch(() => {});
  dress();
}

// Filter by days in the reader's time zone, in which times are shown too.
if (filters) filters.elements.zone.value ||= CALENDAR.resolvedOptions().timeZone;

const reload = review ? loadOnDemand(review.dataset.channel) : () => {};

if (review) {
  const { channel, turn } = review.dataset;
  const post = (what, body) => api("POST", `channels/${channel}/turns/${turn}/${what}`, body);
  onSubmit(review, async (values, { name, value }) => {
    const text = values.get("text");
    if (name === "delete") await api("DELETE", `channels/${channel}/review-notes/${value}`);
    else if (name === "note" || text.trim()) {
      await post("notes", { text });
      review.reset();
    }
    if (name === "state") await post("review", { state: value });
    await redraw("review");
  });
  setInterval(() => {
    if (!document.hidden && document.querySelector("[data-unfinished]")) redraw("turn").then(reload);
  }, 2000);
}

dress();
startShell({ onFrame: ({ erased }) => erased && refreshMain().then(dress).then(() => reload({ afresh: true })) });
