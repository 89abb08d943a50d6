import { api, request } from "../api.js";
import { Editor } from "../editor.js";
import { onSubmit, showWhatApplies, tidy } from "../form.js";
import { startShell } from "../shell.js";

const form = document.getElementById("channel");
const { name, me } = form.dataset;
const isAdmin = "admin" in form.dataset;

/** The lead and the Secretary are chosen from the agents that are ticked. */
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
    goal: values.get("goal"),
    context: values.get("context"),
    agents: values.getAll("agents"),
    projects: values.getAll("projects"),
    checkouts: values.get("checkouts") ?? undefined,
    members: values.getAll("members"),
    owner: values.get("owner"),
    max_chain_turns: Number(values.get("max_chain_turns")),
    budget_tokens: amount(values.get("budget_tokens")),
    budget_usd: amount(values.get("budget_usd")),
  };
}

/** Says whose work closing would stop. */
async function warnOfClosing() {
  const notice = document.getElementById("at-work");
  if (!notice) return;
  const { busy } = await request("GET", `/ui/channels/${name}/at-work`);
  const names = new Intl.ListFormat("en").format(busy.map((agent) => `@${agent}`));
  notice.hidden = !names;
  notice.textContent = names && `Closing stops the unfinished work of ${names}. A stop is final.`;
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
    if (status) await api("POST", `${path}/close`, { status, reason: values.get("reason").trim() });
    else await api("POST", `${path}/reopen`);
    return `/${path}`;
  });
}

// The shell says so when the server cannot be reached.
warnOfClosing().catch(() => {});
startShell();
