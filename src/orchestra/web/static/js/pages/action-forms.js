// In a form with `data-then`, a button's value is a call to the API. `data-body` is its body, else the form's fields are.
// With `data-anyway`, the form first asks about the call's consequences.

import { api } from "../shared/api.js";
import { confirming } from "../forms/confirm.js";
import { refresh } from "../shared/dom.js";
import { onSubmit } from "../forms/form.js";
import { startShell } from "../shared/navigation.js";
import { shownOnce } from "../shared/shown-once.js";

const card = document.getElementById("new-token");
const show = card && shownOnce(card);

for (const form of document.querySelectorAll("[data-then]")) {
  onSubmit(form, async (values, { value, dataset }) => {
    const body = dataset.body ? JSON.parse(dataset.body) : Object.fromEntries(values);
    const send = (confirmed) => api(...value.split(" "), { ...body, confirmed });
    const answer = await (dataset.anyway ? confirming(form, dataset.anyway, send) : send());
    if (!answer) return;
    const { holder, token } = answer;
    if (!token) return form.dataset.then;
    show(`@${holder}`, token);
    form.reset();
    await refresh("tokens");
  });
}

startShell();
