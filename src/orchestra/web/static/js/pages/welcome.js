import { request } from "../api.js";
import { onSubmit } from "../form.js";
import { ModelFields } from "../model-fields.js";
import { startShell } from "../shell.js";

const form = document.getElementById("starter");
const model = new ModelFields(form);

onSubmit(form, async (values) => {
  if (!model.isTested && !(await model.test())) {
    throw new Error("The test call above failed. Correct the settings, or press again to add the crew as it is.");
  }
  const { channel } = await request("POST", `/ui/starters/${values.get("starter")}`, { runner: model.runner });
  return `/channels/${channel}`;
});

onSubmit(document.getElementById("tour"), async () => `/channels/${(await request("POST", "/ui/tour")).channel}`);

startShell();
