import { api } from "../shared/api.js";
import { refresh } from "../shared/dom.js";
import { foldedEditors } from "../forms/editor.js";
import { onSubmit, tidy } from "../forms/form.js";
import { startShell } from "../shared/navigation.js";
import { shownOnce } from "../shared/shown-once.js";

const EVERY_MS = 5_000;
const page = document.getElementById("automation");
const cards = [...page.querySelectorAll("[data-shows]")];
const show = Object.fromEntries(cards.map((card) => [card.dataset.shows, shownOnce(card)]));
const bound = new WeakSet();
const editors = foldedEditors(page, fieldsOf);

function fieldsOf(form, values) {
  const fields = Object.fromEntries([...values].map(([name, value]) => [name, value || null]));
  if (fields.name) fields.name = tidy(fields.name).replace(/\s+/g, "-");
  if (fields.quiet_minutes) fields.quiet_minutes = Number(fields.quiet_minutes);
  if (form.elements.events) fields.events = values.getAll("events");
  if (form.elements.thread) fields.thread = values.has("thread");
  if (form.elements.when) fields.when = conditionsOf(values.get("when"));
  return fields;
}

/** Reads lines of `path = value, value`. A line of any other shape gets no values, which the server refuses by name. */
function conditionsOf(text) {
  const conditions = new Map();
  for (const line of text.split("\n").map((each) => each.trim()).filter(Boolean)) {
    const [, typed = line, list = ""] = line.match(/^("(?:[^"\\]|\\.)+"|[^=!<>]+?)\s*==?\s*(.*)$/) ?? [];
    const items = list.replace(/^\[(.*)\]$/, "$1").match(/"(?:[^"\\]|\\.)*"|[^,\s][^,]*/g) ?? [];
    conditions.set(unquoted(typed), [...(conditions.get(unquoted(typed)) ?? []), ...items.map(unquoted)]);
  }
  return Object.fromEntries([...conditions].map(([path, items]) => [path, items.length === 1 ? items[0] : items]));
}

// A number stays text, which matches the same and cannot be rounded.
function unquoted(typed) {
  try {
    if (typed.startsWith('"')) return JSON.parse(typed);
  } catch {}
  return typed.trim().replace(/^["'“‘](.*)["'”’]$/, "$1");
}

/** Sends the API call whose method and path are a button's value. A button that `saves` sends the form's fields. */
async function act(form, values, button) {
  const [method, path] = button.value.split(" ");
  const { body } = button.dataset;
  const saves = button.name === "saves";
  const route = `channels/${page.dataset.channel}/${path}`;
  const answer = editors.has(form)
    ? await editors.get(form).save(route)
    : await api(method, route, saves ? fieldsOf(form, values) : body && JSON.parse(body));
  if (!answer) return;
  button.closest("details")?.removeAttribute("open");
  if (method === "DELETE") for (const card of cards) card.hidden = true;
  await redraw();
  if (saves) form.reset();
  if (answer.secret) show[answer.url ? "url" : "secret"](answer.name, answer.url ?? answer.secret);
}

function bind() {
  for (const form of page.querySelectorAll("form")) {
    if (!bound.has(form)) onSubmit(form, (values, button) => act(form, values, button));
    bound.add(form);
  }
}

// Ignore failures, because `startShell` already shows when the server cannot be reached.
const redraw = () => refresh("automation").then(bind, () => {});

// Skip a redraw that would remove an error message, or enable a button whose request is still running.
setInterval(() => document.hidden || page.querySelector(".alert:not([hidden]), button:disabled") || redraw(), EVERY_MS);

for (const field of page.querySelectorAll("[data-kept] [name=time_zone]")) {
  field.defaultValue = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
bind();
startShell();
