// Edits the punch list. What changed comes back through the socket, as it does for everyone else.

import { api } from "./api.js";
import { fromTemplate } from "./dom.js";

export function startPunchList(channel) {
  const root = document.getElementById("todos");
  const alert = document.getElementById("todos-alert");
  const sending = new WeakSet();

  /** With no `item` it goes to the list itself. Returns whether it worked. */
  async function send(method, item, body) {
    alert.textContent = "";
    try {
      await api(method, `channels/${channel}/todos${item ? `/${item.dataset.todo}` : ""}`, body);
      return true;
    } catch (problem) {
      alert.textContent = problem.message;
      alert.scrollIntoView({ block: "nearest" });
      return false;
    }
  }

  function closeEditor(item) {
    item.querySelector(".editor").replaceChildren();
    item.querySelector("[name=reword]").focus();
  }

  const buttons = {
    tick: (item, button) => send("PATCH", item, { done: button.getAttribute("aria-checked") !== "true" }),
    remove: (item) => send("DELETE", item),
    cancel: closeEditor,
    reword(item) {
      item.querySelector(".editor").replaceChildren(fromTemplate("reword"));
      Object.assign(item.querySelector("input"), { value: item.querySelector("bdi").textContent }).focus();
    },
  };

  root.addEventListener("click", ({ target, detail }) => {
    const button = target.closest("button");
    // The second half of a double click would remove the item that has moved up.
    if (button?.name === "remove" && detail > 1) return;
    buttons[button?.name]?.(button.closest("li"), button);
  });
  root.addEventListener("keydown", ({ key, target }) => {
    if (key === "Escape" && target.closest(".editor")) closeEditor(target.closest("li"));
  });
  root.addEventListener("submit", async (event) => {
    event.preventDefault();
    const form = event.target;
    const item = form.closest("li");
    const input = form.querySelector("input");
    const text = input.value;
    if (sending.has(form)) return;
    sending.add(form);
    if (await send(item ? "PATCH" : "POST", item, { text })) {
      if (item) closeEditor(item);
      // The next item may already have been begun.
      else if (input.value.startsWith(text)) input.value = input.value.slice(text.length);
    }
    sending.delete(form);
  });
}
