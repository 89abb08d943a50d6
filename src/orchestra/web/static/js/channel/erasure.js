// The dialogs that redact a message or an answer, and that erase one text everywhere.

import { api } from "../shared/api.js";
import { fromTemplate } from "../shared/dom.js";
import { onSubmit } from "../forms/form.js";
import { notify } from "./notices.js";

const channel = document.getElementById("channel").dataset.name;
const [redacting, erasing] = ["redact", "erase"].map((id) => document.getElementById(id));
const part = (name) => document.querySelector(`.erasure [data-part=${name}]`);
const places = part("places");
const eraseButton = erasing.querySelector("[name=erase]");
let path;

function placeItem({ kind, channel: where, author, excerpt }) {
  const item = fromTemplate("place");
  item.querySelector("b").textContent = [kind, author && `of @${author}`, where !== channel && `in #${where}`].filter(Boolean).join(" ");
  item.querySelector("bdi").textContent = excerpt;
  return item;
}

function repeatItem({ text, places }) {
  const item = fromTemplate("repeat");
  item.querySelector("input").value = item.querySelector("code").textContent = text;
  item.querySelector("ul").append(...places.map(placeItem));
  return item;
}

function credentialItem(textContent) {
  const item = document.createElement("li");
  item.append(Object.assign(document.createElement("code"), { className: "literal", textContent }));
  return item;
}

function fillList(name, items) {
  part(name).hidden = !items.length;
  part(name).querySelector("ul").replaceChildren(...items);
}

function showPreview({ text = "", credentials = [], cancels = [], repeats = [] }) {
  part("text").textContent = text;
  part("text").hidden = !text;
  part("cancels").hidden = !cancels.length;
  part("cancels").textContent = `It cancels the turn of ${cancels.map((agent) => `@${agent}`).join(", ")}, which nothing else asked for.`;
  fillList("credentials", credentials.map(credentialItem));
  fillList("repeats", repeats.map(repeatItem));
}

function showPlaces(found) {
  const count = found && `${found.is_cut ? "over " : ""}${found.items.length} ${found.items.length === 1 ? "place" : "places"}`;
  places.querySelector("p").textContent = found ? `It stands in ${count} that you can read.` : "";
  places.querySelector("ul").replaceChildren(...(found?.items ?? []).map(placeItem));
  eraseButton.hidden = !found;
}

onSubmit(redacting.querySelector("form"), async (values) => {
  await api("POST", path, { erase: [...values.getAll("erase"), values.get("part").trim()].filter(Boolean) });
  redacting.close();
});

onSubmit(erasing.querySelector("form"), async (values, button) => {
  const preview = button !== eraseButton;
  const found = await api("POST", `channels/${channel}/erase`, { text: values.get("text"), preview });
  if (preview) return showPlaces(found);
  erasing.close();
  notify("The text was erased.");
});

// Clear the listed places when the text changes, because they no longer match it.
erasing.addEventListener("input", () => showPlaces(null));

for (const dialog of [redacting, erasing]) {
  dialog.querySelector("[data-close]").addEventListener("click", () => dialog.close());
  // Clear a dialog when it closes, so that the erased text does not survive in it.
  dialog.addEventListener("close", () => {
    if (dialog.open) return;
    dialog.querySelector("form").reset();
    dialog.querySelector(".alert").hidden = true;
    if (dialog === erasing) showPlaces(null);
    else showPreview({});
  });
}

document.addEventListener("click", async ({ target }) => {
  if (target.closest("[data-erase]")) erasing.showModal();
  const wanted = target.closest("[data-redact]")?.dataset.redact;
  if (!wanted) return;
  try {
    const preview = await api("GET", wanted);
    // If another redaction's dialog opened during the request, it must keep showing what it will do.
    if (redacting.open) return;
    path = wanted;
    showPreview(preview);
    redacting.showModal();
    // Scroll back to the top, because the focus is on Cancel at the dialog's end.
    redacting.scrollTop = 0;
  } catch (problem) {
    notify(problem.message);
  }
});
