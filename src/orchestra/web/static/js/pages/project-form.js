import { api } from "../api.js";
import { lines, onSubmit, showWhatApplies, tidy } from "../form.js";
import { editRows, secrets } from "../program-fields.js";
import { basics, saveProject } from "../project-fields.js";
import { startShell } from "../shell.js";

const form = document.getElementById("project");
const status = form.querySelector("[role=status]");
const { name } = form.dataset;

onSubmit(form, async (values) => {
  const optional = ["base", "github_api", "check_on"].map((field) => [field, values.get(field).trim() || null]);
  const project = {
    ...basics(values),
    ...Object.fromEntries(optional),
    env: secrets(form.querySelector("[data-part=env]")),
    mounts: lines(values.get("mounts")),
    network: values.has("network"),
    users: values.get("access") === "some" ? values.getAll("users") : null,
  };
  if (name) await saveProject("PATCH", `projects/${name}`, project, status);
  else await saveProject("POST", "projects", { name: tidy(values.get("name")), ...project }, status);
  return "/projects";
});

if (name) {
  onSubmit(document.getElementById("deleting"), async () => {
    await api("DELETE", `projects/${name}`);
    return "/projects";
  });
}

editRows(form);
showWhatApplies(form);
startShell();
