import { api } from "../shared/api.js";
import { Editor } from "../forms/editor.js";
import { lines, onSubmit, showWhatApplies, tidy } from "../forms/form.js";
import { editRows, mcpServers } from "../forms/program-fields.js";
import { saveProposedBudget } from "../forms/proposed-budget.js";
import { FallbackFields, RunnerFields } from "../forms/runner-fields.js";
import { startShell } from "../shared/navigation.js";

const form = document.getElementById("agent");
const { handle } = form.dataset;
const context = () => ({ host: form.elements.host.value, agent: handle || null });
const permissions = () => new FormData(form).getAll("permissions");
const runner = new RunnerFields(form.querySelector("[data-part=runner]"), context, permissions);
const fallbacks = new FallbackFields(document.getElementById("fallbacks"), context, permissions);

/** Reads the limits that are filled in. The host chooses the others. */
function limits(values) {
  const given = ["memory_mb", "processes", "disk_mb"].filter((name) => values.get(name));
  return Object.fromEntries(given.map((name) => [name, Number(values.get(name))]));
}

function settings(values) {
  const texts = ["label", "description", "persona", "kickoff", "host", "approvals"].map((name) => [name, values.get(name)]);
  return {
    ...Object.fromEntries(texts),
    runner: runner.settings,
    fallbacks: fallbacks.settings,
    permissions: values.getAll("permissions"),
    skills: values.getAll("skills"),
    network: lines(values.get("network")),
    limits: limits(values),
    allow: lines(values.get("allow")),
    deny: lines(values.get("deny")),
    approvers: values.get("deciders") === "some" ? values.getAll("approvers") : null,
    mcp_servers: mcpServers(document.getElementById("mcp-servers")),
    users: values.get("access") === "some" ? values.getAll("users") : null,
  };
}

editRows(form);
showWhatApplies(form);
const editor = handle && new Editor(form, settings);

onSubmit(form, async (values) => {
  if (editor) return (await editor.save(`agents/${handle}`)) && "/agents";
  await saveProposedBudget(values);
  await api("POST", "agents", { handle: tidy(values.get("handle")), ...settings(values) });
  return "/agents";
});

startShell();
