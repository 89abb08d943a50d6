import { api, request } from "../api.js";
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

/** Says whose work saving or closing would stop. Returns whether there is something new to say of saving. */
async function warn() {
  const { busy, secretary } = await request("GET", `/ui/channels/${name}/at-work`);
  const wanted = settings(new FormData(form));
  // Only Secretary mode has a Secretary, so this covers a change of mode.
  const stopsAll = (wanted.secretary ?? null) !== secretary;
  say("at-work", "Closing", busy);
  return say("consequence", "Saving", busy.filter((agent) => stopsAll || !wanted.agents.includes(agent)));
}

function say(id, deed, agents) {
  const notice = document.getElementById(id);
  if (!notice) return false;
  const before = notice.textContent;
  const names = new Intl.ListFormat("en").format(agents.map((agent) => `@${agent}`));
  notice.hidden = !names;
  notice.textContent = names && `${deed} stops the unfinished work of ${names}. A stop is final.`;
  return names && notice.textContent !== before;
}

onSubmit(form, async (values) => {
  // Work may have begun since the last look. Then it takes a second press.
  if (name && (await warn())) return;
  const channel = name
    ? await api("PATCH", `channels/${name}`, settings(values))
    : await api("POST", "channels", { name: tidy(values.get("name")), ...settings(values) });
  // An owner may have just handed the channel over and left it.
  return channel.members.includes(me) || isAdmin ? `/channels/${channel.name}` : "/";
});

// If a look fails, the one before saving says why.
const look = () => name && warn().catch(() => {});
form.addEventListener("change", ({ target }) => {
  if (target.name === "agents") offerRoster();
  if (["agents", "mode", "secretary"].includes(target.name)) look();
});
addEventListener("pageshow", offerRoster);
offerRoster();
const closing = document.getElementById("closing");
if (closing) {
  onSubmit(closing, async (values, { value: status }) => {
    const path = `channels/${form.dataset.name}`;
    if (status) await api("POST", `${path}/close`, { status, reason: values.get("reason").trim() });
    else await api("POST", `${path}/reopen`);
    return `/${path}`;
  });
}

showWhatApplies(form);
look();
startShell();
