// Switches between a channel's tabs. The URL holds the current one, so Back and a reload keep it.

/** Returns the name of the tab that shows. A tab that this reader does not have stands for the chat. */
export function currentTab() {
  const [hash] = location.hash.split("?");
  return [...document.querySelectorAll("#tabs .tab")].some((link) => link.hash === hash) ? hash.slice(1) : "chat";
}

/** Shows the current tab. Call it after each update of the page. */
export function showTab() {
  const tab = currentTab();
  document.getElementById("channel").dataset.tab = tab;
  for (const link of document.querySelectorAll("#tabs .tab")) link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
}

/** Switches to the chat without waiting for `hashchange`, so that the caller can focus something in it. */
export function showChat() {
  if (currentTab() === "chat") return;
  location.hash = "chat";
  showTab();
}

addEventListener("hashchange", showTab);
showTab();
