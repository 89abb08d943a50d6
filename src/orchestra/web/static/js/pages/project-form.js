import { api } from "../shared/api.js";
import { Editor } from "../forms/editor.js";
import { faultAt } from "../forms/field-errors.js";
import { lines, onSubmit, showWhatApplies, tidy } from "../forms/form.js";
import { editRows, secrets, withoutRepeats } from "../forms/program-fields.js";
import { basics, saveProject } from "../forms/project-fields.js";
import { startShell } from "../shared/navigation.js";

const form = document.getElementById("project");
const status = form.querySelector("[role=status]");
const { name } = form.dataset;

function checks(root) {
  const rows = [...root.querySelectorAll(".check")].map((row) => [...row.querySelectorAll("input, textarea")].map(({ value }) => value.trim()));
  if (rows.some(([name, command]) => command && !name)) throw faultAt(root, "one of them has a command but no name");
  return withoutRepeats(root, rows.filter(([name]) => name));
}

function settings(values) {
  const optional = ["base", "forge", "forge_api", "github_api", "check_on"].map((field) => [field, values.get(field)?.trim() || null]);
  return {
    ...basics(values),
    ...Object.fromEntries(optional),
    checks: checks(form.querySelector("[data-part=checks]")),
    env: secrets(form.querySelector("[data-part=env]")),
    mounts: lines(values.get("mounts")),
    network: values.get("reach") === "some" ? lines(values.get("network")) : values.get("reach") === "all",
    users: values.get("access") === "some" ? values.getAll("users") : null,
  };
}

editRows(form);
showWhatApplies(form);
// Watch the addresses, because a credential is meant only for the address that the form showed.
const editor = name && new Editor(form, settings, { watched: ["source", "forge_api", "github_api"] });
const send = (...call) => saveProject(...call, status);

onSubmit(form, async (values) => {
  if (editor) return (await editor.save(`projects/${name}`, send)) && "/projects";
  await send("POST", "projects", { name: tidy(values.get("name")), ...settings(values) });
  return "/projects";
});

if (name) {
  onSubmit(document.getElementById("deleting"), async () => {
    await api("DELETE", `projects/${name}`);
    return "/projects";
  });
}

startShell();
