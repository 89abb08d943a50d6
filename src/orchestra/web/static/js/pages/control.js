// In a form with `data-then`, a button's value is a call to the API. `data-body` is its body, else the form's fields are.

import { api } from "../api.js";
import { refresh } from "../dom.js";
import { onSubmit } from "../form.js";
import { startShell } from "../shell.js";
import { shownOnce } from "../shown-once.js";

const card = document.getElementById("new-token");
const show = card && shownOnce(card);

for (const form of document.querySelectorAll("[data-then]")) {
  onSubmit(form, async (values, { value, dataset }) => {
    const body = dataset.body ? JSON.parse(dataset.body) : Object.fromEntries(values);
    const { holder, token } = await api(...value.split(" "), body);
    if (!token) return form.dataset.then;
    show(`@${holder}`, token);
    form.reset();
    await refresh("tokens");
  });
}

startShell();
