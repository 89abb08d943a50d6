import { api } from "../shared/api.js";
import { refresh } from "../shared/dom.js";
import { foldedEditors } from "../forms/editor.js";
import { onSubmit } from "../forms/form.js";
import { startShell } from "../shared/navigation.js";

const adding = document.getElementById("new-memory");

if (adding) {
  onSubmit(adding, async (values) => {
    const status = adding.querySelector("[role=status]");
    status.textContent = "";
    const { agent } = await api("POST", "memories", Object.fromEntries(values));
    adding.elements.text.value = "";
    status.textContent = `Added for ${agent}.`;
    await redraw();
  });
}

const notes = document.getElementById("memories");
const editors = foldedEditors(notes, (_, values) => ({ text: values.get("text") }));
const bound = new WeakSet();

async function act(form, button) {
  const path = `memories/${button.value}`;
  if (button.name === "delete") await api("DELETE", path);
  else if (!(await editors.get(form).save(path))) return;
  form.closest("details").open = false;
  await redraw();
}

function bind() {
  for (const form of notes.querySelectorAll("form")) {
    if (!bound.has(form)) onSubmit(form, (_, button) => act(form, button));
    bound.add(form);
  }
}

const redraw = () => refresh("memories").then(bind);

bind();
startShell({ onFrame: (frame) => frame.erased && redraw() });
