import { request } from "../shared/api.js";
import { onSubmit, showWhatApplies, tidy } from "../forms/form.js";
import { ModelFields } from "../forms/model-fields.js";
import { basics, saveProject } from "../forms/project-fields.js";
import { saveProposedBudget } from "../forms/proposed-budget.js";
import { startShell } from "../shared/navigation.js";

const form = document.getElementById("starter");
const coding = document.getElementById("coding");
const ways = document.getElementById("way");
const model = new ModelFields(form.querySelector("section"));

/**
 * Returns the chosen project, registering it if it is new. It is then selected, so a retry does not register it again.
 */
async function chosenProject(within, values) {
  if (values.get("project") !== "") return values.get("project");
  const tests = values.get("check").trim();
  const project = { name: tidy(values.get("name")), ...basics(values), checks: tests ? { tests } : {} };
  const { name } = await saveProject("POST", "projects", project, within.querySelector("[data-progress]"));
  for (const each of [form, coding]) {
    each.elements.project.prepend(new Option(name, name));
    each.elements.project.value = name;
    each.dispatchEvent(new Event("change"));
  }
  return name;
}

async function addCrew(within, values, settings) {
  const asks = (values.get("commands") ?? values.get("analysis")) === "ask";
  const choice = { ...settings, project: await chosenProject(within, values), asks };
  return `/channels/${(await request("POST", `/ui/starters/${values.get("starter")}`, choice)).channel}`;
}

onSubmit(form, async (values) => {
  if (!model.trial.isTested && !(await model.trial.test())) {
    throw new Error("The test call above failed. Correct the settings, or press again to add the crew as it is.");
  }
  await saveProposedBudget(values);
  return addCrew(form, values, model.settings);
});

onSubmit(coding, async (values) => {
  const preset = values.get("preset");
  await saveProposedBudget(values);
  if (values.get("starter") !== "alone") return addCrew(coding, values, { runner: { kind: "acp", preset } });
  const { channel } = await request("POST", "/ui/coding-agent", { preset });
  return `/channels/${channel}`;
});

onSubmit(document.getElementById("tour"), async () => `/channels/${(await request("POST", "/ui/tour")).channel}`);

function showChosenWay() {
  for (const each of [form, coding]) each.hidden = each.id !== ways.elements.way.value;
}

ways.addEventListener("change", showChosenWay);
addEventListener("pageshow", showChosenWay);
showChosenWay();
showWhatApplies(form);
showWhatApplies(coding);
startShell();
