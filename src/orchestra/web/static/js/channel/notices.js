// Shows notices above the composer that only this reader sees.

import { fromTemplate } from "../shared/dom.js";

const notices = document.getElementById("notices");

export function notify(text) {
  const notice = fromTemplate("notice");
  notice.querySelector("span").textContent = text;
  notice.querySelector("button").addEventListener("click", () => notice.remove());
  [...notices.children].find((shown) => shown.textContent === notice.textContent)?.remove();
  notices.append(notice);
}

export function clearNotices() {
  notices.replaceChildren();
}
