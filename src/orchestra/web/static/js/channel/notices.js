// Shows notices above the composer that only this reader sees.

import { fromTemplate } from "../shared/dom.js";

const notices = document.getElementById("notices");

/** Shows a notice. With a `link`, which has `href` and `textContent`, it is news and not a warning. */
export function notify(text, link) {
  const notice = fromTemplate("notice");
  notice.querySelector("span").append(text, ...(link ? [" ", Object.assign(document.createElement("a"), link)] : []));
  notice.classList.toggle("news", Boolean(link));
  notice.querySelector("button").addEventListener("click", () => notice.remove());
  [...notices.children].find((shown) => shown.textContent === notice.textContent)?.remove();
  notices.append(notice);
}

export function clearNotices() {
  notices.replaceChildren();
}
