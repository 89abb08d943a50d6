import { api } from "../shared/api.js";
import { Editor } from "../forms/editor.js";
import { faultAt } from "../forms/field-errors.js";
import { lines, onSubmit, showWhatApplies, tidy } from "../forms/form.js";
import { ModelFields } from "../forms/model-fields.js";
import { editRows, mcpServers, program } from "../forms/program-fields.js";
import { saveProposedBudget } from "../forms/proposed-budget.js";
import { startShell } from "../shared/navigation.js";

const form = document.getElementById("agent");
const { handle } = form.dataset;
const model = new ModelFields(form, () => ({ host: form.elements.host.value, agent: handle || null }));

function script(replies) {
  try {
    return { kind: "script", replies: JSON.parse(replies) };
  } catch (error) {
    throw faultAt(form.elements.replies, `they are not valid JSON (${error.message})`);
  }
}

const RUNNERS = {
  model: () => model.runner,
  script: (values) => script(values.get("replies")),
  acp: (values) => ({
    kind: "acp",
    preset: values.get("preset") || undefined,
    silence_s: Number(values.get("silence_s")),
    ...program(document.getElementById("coding-agent")),
  }),
};

/** Reads the limits that are filled in. The host chooses the others. */
function limits(values) {
  const given = ["memory_mb", "processes", "disk_mb"].filter((name) => values.get(name));
  return Object.fromEntries(given.map((name) => [name, Number(values.get(name))]));
}

function settings(values) {
  const texts = ["label", "description", "persona", "kickoff", "host", "approvals"].map((name) => [name, values.get(name)]);
  return {
    ...Object.fromEntries(texts),
    runner: RUNNERS[values.get("kind")](values),
    permissions: values.getAll("permissions"),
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
