// Manages this browser's push subscription. One ends with its session, so it is renewed at the next sign-in.

import { request } from "./api.js";
import { shelf } from "./storage.js";

const KEY = `push/${document.body.dataset.me}`;
const PATH = "/ui/push/subscription";

const worker = navigator.serviceWorker?.register("/service-worker.js").then(() => navigator.serviceWorker.ready);
worker?.catch(console.warn);

export const canPush = Boolean(worker && window.PushManager);
export const isOn = () => canPush && Notification.permission === "granted" && KEY in localStorage;

export async function turnOn() {
  const { pushManager } = await worker;
  const { key } = await request("POST", "/ui/push/key");
  if (localStorage[KEY] !== key) await (await pushManager.getSubscription())?.unsubscribe();
  await request("PUT", PATH, await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key }));
  localStorage[KEY] = key;
}

export async function turnOff() {
  await request("DELETE", PATH);
  delete localStorage[KEY];
}

/** Renews the subscription if notifications are on, at most once for each tab and session. */
export async function renew() {
  const done = shelf(KEY);
  const session = document.querySelector("meta[name=csrf]").content;
  if (!isOn() || done.read() === session) return;
  await turnOn();
  done.write(session);
}
