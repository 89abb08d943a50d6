import { api } from "../api.js";
import { lines, onSubmit, showWhatApplies, tidy } from "../form.js";
import { ModelFields } from "../model-fields.js";
import { editRows, mcpServers, program } from "../program-fields.js";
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

onSubmit(form, async (values) => {
  const texts = ["label", "description", "persona", "kickoff", "host", "approvals"].map((name) => [name, values.get(name)]);
  const agent = {
    ...Object.fromEntries(texts),
    runner: RUNNERS[values.get("kind")](values),
    permissions: values.getAll("permissions"),
    allow: lines(values.get("allow")),
    deny: lines(values.get("deny")),
    approvers: values.get("deciders") === "some" ? values.getAll("approvers") : null,
    mcp_servers: mcpServers(document.getElementById("mcp-servers")),
    users: values.get("access") === "some" ? values.getAll("users") : null,
  };
  if (handle) await api("PATCH", `agents/${handle}`, agent);
  else await api("POST", "agents", { handle: tidy(values.get("handle")), ...agent });
  return "/agents";
});

editRows(form);
showWhatApplies(form);
startShell();
