import { api } from "../api.js";
import { onSubmit } from "../form.js";
import { startShell } from "../shell.js";

onSubmit(document.getElementById("monthly"), async (values) => {
  await api("PUT", "budget", Object.fromEntries([...values].map(([name, typed]) => [name, typed ? Number(typed) : null])));
  return location.pathname + location.search;
});

startShell();
