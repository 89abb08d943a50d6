import { api } from "../shared/api.js";
import { refresh } from "../shared/dom.js";
import { onSubmit, tidy } from "../forms/form.js";
import { startShell } from "../shared/navigation.js";
import { shownOnce } from "../shared/shown-once.js";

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
