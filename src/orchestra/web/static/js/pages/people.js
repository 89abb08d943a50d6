import { api } from "../api.js";
import { refresh } from "../dom.js";
import { onSubmit, tidy } from "../form.js";
import { startShell } from "../shell.js";
import { shownOnce } from "../shown-once.js";

const invite = document.getElementById("invite");
const showLink = shownOnce(document.getElementById("invitation"));
const show = ({ handle, link }) => showLink(`@${handle}`, link);

onSubmit(invite, async (values) => {
  const human = { handle: tidy(values.get("handle")), name: values.get("name"), admin: values.has("admin") };
  show(await api("POST", "people", human));
  invite.reset();
  await refresh("people");
});

onSubmit(document.getElementById("renew"), async (_, button) => show(await api("POST", `people/${button.value}/link`)));

startShell();
