import { api } from "../api.js";
import { refresh } from "../dom.js";
import { onSubmit, tidy } from "../form.js";
import { startShell } from "../shell.js";

const invite = document.getElementById("invite");
const invitation = document.getElementById("invitation");
const linkField = invitation.querySelector("input");
const copied = invitation.querySelector("[role=status]");

function show({ handle, link }) {
  invitation.querySelector("b").textContent = `@${handle}`;
  linkField.value = link;
  copied.textContent = "";
  invitation.hidden = false;
  linkField.focus();
  linkField.select();
}

onSubmit(invite, async (values) => {
  const human = { handle: tidy(values.get("handle")), name: values.get("name"), admin: values.has("admin") };
  show(await api("POST", "people", human));
  invite.reset();
  await refresh("people");
});

onSubmit(document.getElementById("renew"), async (_, button) => show(await api("POST", `people/${button.value}/link`)));

invitation.querySelector("button").addEventListener("click", async () => {
  linkField.select();
  try {
    await navigator.clipboard.writeText(linkField.value);
    copied.textContent = "Copied.";
  } catch {
    // A page that came over plain HTTP has no clipboard.
    copied.textContent = "This browser does not let the page copy. The link is selected; copy it yourself.";
  }
});

startShell();
