import { request } from "../shared/api.js";
import { cardTexts, keepCardTexts, optionWith } from "../channel/card-text.js";
import { refresh } from "../shared/dom.js";
import { onSubmit } from "../forms/form.js";
import { canPush, isOn, turnOff, turnOn } from "../shared/push.js";
import { startShell } from "../shared/navigation.js";

const inbox = document.getElementById("inbox");
const push = document.getElementById("push");
const problem = document.getElementById("problem");
const fillBoxes = keepCardTexts(inbox);
let drawn = Promise.resolve();
let settling;

const order = () => [...inbox.children].map((item) => item.id).join();

async function draw() {
  const [before, hadFocus] = [order(), inbox.contains(document.activeElement)];
  await refresh("inbox");
  fillBoxes();
  if (hadFocus && !inbox.contains(document.activeElement)) inbox.focus({ preventScroll: true });
  if (order().startsWith(before)) return;
  // Another card may have moved under a pointer that is about to click.
  inbox.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => inbox.classList.remove("settling"), 600);
}

const redraw = () => (drawn = drawn.then(draw).catch(console.warn));

inbox.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { method = "POST", root = "/api/v1", path, body: fixed } = event.target.dataset;
  const { option, ...body } = fixed ? JSON.parse(fixed) : Object.fromEntries(new FormData(event.target, event.submitter));
  if (option) body.answer = optionWith(option, body.answer);
  problem.textContent = "";
  try {
    await request(method, `${root}/${path}`, body);
    if (body.answer) cardTexts.write(event.target.elements.answer.dataset.storedAs, null);
    redraw();
  } catch ({ message }) {
    problem.textContent = `${message} ${body.answer ?? ""}`;
    problem.scrollIntoView();
  }
});

function showPush() {
  const state = canPush ? (isOn() ? "on" : "off") : "none";
  for (const part of push.querySelectorAll("[data-push]")) part.hidden = part.dataset.push !== state;
}

onSubmit(push, async () => {
  if (isOn()) await turnOff();
  else if ((await Notification.requestPermission()) === "granted") await turnOn();
  else throw new Error("Notifications are blocked. Allow them in this site's settings in your browser.");
  showPush();
});
showPush();
fillBoxes();
startShell({ onFrame: (frame) => (frame.channels || frame.erased) && redraw() });
