import { request } from "../api.js";
import { onSubmit, showWhatApplies } from "../form.js";
import { ModelFields } from "../model-fields.js";
import { startShell } from "../shell.js";

const form = document.getElementById("starter");
const coding = document.getElementById("coding");
const ways = document.getElementById("way");
const model = new ModelFields(form);

onSubmit(form, async (values) => {
  if (!model.isTested && !(await model.test())) {
    throw new Error("The test call above failed. Correct the settings, or press again to add the crew as it is.");
  }
  const { channel } = await request("POST", `/ui/starters/${values.get("starter")}`, { runner: model.runner });
  return `/channels/${channel}`;
});

onSubmit(coding, async (values) => {
  const { channel } = await request("POST", "/ui/coding-agent", { preset: values.get("preset") });
  return `/channels/${channel}`;
});

onSubmit(document.getElementById("tour"), async () => `/channels/${(await request("POST", "/ui/tour")).channel}`);

function showChosenWay() {
  for (const each of [form, coding]) each.hidden = each.id !== ways.elements.way.value;
}

ways.addEventListener("change", showChosenWay);
addEventListener("pageshow", showChosenWay);
showChosenWay();
showWhatApplies(coding);
startShell();
