import { api } from "../api.js";
import { refresh } from "../dom.js";
import { onSubmit } from "../form.js";
import { startShell } from "../shell.js";

const adding = document.getElementById("new-memory");

if (adding) {
  onSubmit(adding, async (values) => {
    const status = adding.querySelector("[role=status]");
    status.textContent = "";
    const { agent } = await api("POST", "memories", Object.fromEntries(values));
    adding.elements.text.value = "";
    status.textContent = `Added for ${agent}.`;
    await refresh("memories");
  });
}

onSubmit(document.getElementById("notes"), async (values, button) => {
  const path = `memories/${button.value}`;
  if (button.name === "delete") await api("DELETE", path);
  else await api("PATCH", path, { text: values.get(`text-${button.value}`) });
  button.closest("details").open = false;
  await refresh("memories");
});

startShell();
