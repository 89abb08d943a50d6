import { api } from "../shared/api.js";
import { confirming } from "../forms/confirm.js";
import { Editor } from "../forms/editor.js";
import { onSubmit, showWhatApplies, tidy } from "../forms/form.js";
import { startShell } from "../shared/navigation.js";

const form = document.getElementById("channel");
const { name, me } = form.dataset;
const isAdmin = "admin" in form.dataset;

/** Limits the choices for lead and Secretary to the agents that are ticked. */
function offerRoster() {
  const roster = new FormData(form).getAll("agents");
  for (const select of [form.elements.lead, form.elements.secretary]) {
    const chosen = select.value;
    const options = roster.map((handle) => new Option(handle, handle, false, handle === chosen));
    select.replaceChildren(...select.querySelectorAll("[value='']"), ...options);
  }
}

const amount = (typed) => (typed ? Number(typed) : null);

function settings(values) {
  const ofMode =
    values.get("mode") === "open"
      ? { lead: values.get("lead") || null, mention_only: values.has("mention_only") }
      : { secretary: values.get("secretary"), backstage: values.get("backstage") ?? "owner" };
  return {
    ...ofMode,
    mode: values.get("mode"),
    threads: values.get("threads"),
    goal: values.get("goal"),
    context: values.get("context"),
    agents: values.getAll("agents"),
    projects: values.getAll("projects"),
    reads: values.getAll("reads"),
    skills: values.getAll("skills"),
    checkouts: values.get("checkouts") ?? undefined,
    issue_label: values.has("issue_label") ? values.get("issue_label").trim() || null : undefined,
    members: values.getAll("members"),
    owner: values.get("owner"),
    max_chain_turns: Number(values.get("max_chain_turns")),
    max_unattended_turns: amount(values.get("max_unattended_turns")) ?? undefined,
    budget_tokens: amount(values.get("budget_tokens")),
    budget_usd: amount(values.get("budget_usd")),
  };
}

form.addEventListener("change", ({ target }) => target.name === "agents" && offerRoster());
addEventListener("pageshow", offerRoster);
offerRoster();
showWhatApplies(form);
const editor = name && new Editor(form, settings);

onSubmit(form, async (values) => {
  const channel = editor
    ? await editor.save(`channels/${name}`)
    : await api("POST", "channels", { name: tidy(values.get("name")), ...settings(values) });
  // An owner may have just handed the channel over and left it.
  return channel && (channel.members.includes(me) || isAdmin ? `/channels/${channel.name}` : "/");
});

const closing = document.getElementById("closing");
if (closing) {
  onSubmit(closing, async (values, { value: status }) => {
    const path = `channels/${form.dataset.name}`;
    const close = (confirmed) => api("POST", `${path}/close`, { status, reason: values.get("reason").trim(), confirmed });
    return (await (status ? confirming(closing, "Close anyway", close) : api("POST", `${path}/reopen`))) && `/${path}`;
  });
}

startShell();
