import { api } from "../api.js";
import { onSubmit, showWhatApplies, tidy } from "../form.js";
import { ModelFields } from "../model-fields.js";
import { startShell } from "../shell.js";

const form = document.getElementById("agent");
const { handle } = form.dataset;
const model = new ModelFields(form, () => ({ host: form.elements.host.value, agent: handle || null }));

function script(replies) {
  try {
    return { kind: "script", replies: JSON.parse(replies) };
  } catch (error) {
    throw new Error(`The replies are not valid JSON: ${error.message}`);
  }
}

onSubmit(form, async (values) => {
  const texts = ["label", "description", "persona", "kickoff", "host"].map((name) => [name, values.get(name)]);
  const agent = {
    ...Object.fromEntries(texts),
    runner: values.get("kind") === "model" ? model.runner : script(values.get("replies")),
    users: values.get("access") === "some" ? values.getAll("users") : null,
  };
  if (handle) await api("PATCH", `agents/${handle}`, agent);
  else await api("POST", "agents", { handle: tidy(values.get("handle")), ...agent });
  return "/agents";
});

showWhatApplies(form);
startShell();
