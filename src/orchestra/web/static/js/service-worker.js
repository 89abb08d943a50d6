// Shows pushes while no page is open. It handles no request, so it keeps nothing on the device.

addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));

addEventListener("push", (event) => {
  const { title, body, tag, link } = event.data.json();
  event.waitUntil(registration.showNotification(title, { body, tag, renotify: true, data: link }));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(show(new URL(event.notification.data, location)));
});

/**
 * Opens a notification's page. Only a window on that same page is reused, since another may hold a half-filled form.
 */
async function show(url) {
  const open = (await clients.matchAll()).find((each) => new URL(each.url).pathname === url.pathname);
  return open ? Promise.all([open.navigate(url), open.focus()]) : clients.openWindow(url);
}
