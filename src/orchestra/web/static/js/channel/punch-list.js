// Edits the punch list. What changed comes back through the socket, as it does for everyone else.

import { api } from "../shared/api.js";
import { fromTemplate } from "../shared/dom.js";
import { Editor } from "../forms/editor.js";
import { explain } from "../forms/field-errors.js";

export function startPunchList(channel) {
  const root = document.getElementById("todos");
  const alert = document.getElementById("todos-alert");
  const sending = new WeakSet();
  const editors = new WeakMap();

  /** Sends a request for one item, or for the list itself if there is no `item`. Returns whether it worked. */
  async function send(method, item, body, form = root) {
    alert.textContent = "";
    try {
      const path = `channels/${channel}/todos${item ? `/${item.dataset.todo}` : ""}`;
      return Boolean(await (editors.get(form)?.save(path) ?? api(method, path, body)));
    } catch (problem) {
      alert.textContent = explain(form, problem);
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
      const form = fromTemplate("reword");
      const input = form.querySelector("input");
      const text = item.querySelector("bdi").textContent;
      item.querySelector(".editor").replaceChildren(form);
      Object.assign(input, { name: "text", value: text }).focus();
      editors.set(form, new Editor(form, Object.fromEntries, { stored: { text } }));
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
    if (await send(item ? "PATCH" : "POST", item, { text }, form)) {
      if (item) closeEditor(item);
      // Remove only the text that was sent, because the next item may already be partly typed.
      else if (input.value.startsWith(text)) input.value = input.value.slice(text.length);
    }
    sending.delete(form);
  });
}
