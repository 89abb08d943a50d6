import { api } from "../shared/api.js";
import { refresh } from "../shared/dom.js";
import { onSubmit, tidy } from "../forms/form.js";
import { startShell } from "../shared/navigation.js";
import { shownOnce } from "../shared/shown-once.js";

// The page polls, because what hosts run changes with every turn of every channel.
const EVERY_MS = 2_000;
const LOOPBACK = /--server '?https?:\/\/(localhost|127\.[\d.]+|\[::1\])(?![\w.-])/;

const form = document.getElementById("new-host");
const card = document.getElementById("token");
const show = shownOnce(card);
// Ignore failures, because `startShell` already shows when the server cannot be reached.
const redraw = () => refresh("pools").catch(() => {});

onSubmit(form, async (values) => {
  const { name, command } = await api("POST", "hosts", { name: tidy(values.get("name")) });
  document.getElementById("loopback").hidden = !LOOPBACK.test(command);
  show(name, command);
  form.reset();
  await redraw();
});

onSubmit(document.getElementById("revoking"), async (_, { value: name }) => {
  await api("DELETE", `hosts/${name}/tokens`);
  if (card.querySelector("b").textContent === name) card.hidden = true;
  await redraw();
});

async function keepCurrent() {
  if (!document.hidden) await redraw();
  setTimeout(keepCurrent, EVERY_MS);
}

setTimeout(keepCurrent, EVERY_MS);
startShell();
