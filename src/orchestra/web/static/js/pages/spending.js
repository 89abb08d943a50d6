import { Editor } from "../forms/editor.js";
import { onSubmit } from "../forms/form.js";
import { startShell } from "../shared/navigation.js";

const form = document.getElementById("monthly");
const editor = new Editor(form, (values) => Object.fromEntries([...values].map(([name, typed]) => [name, typed ? Number(typed) : null])));

onSubmit(form, async () => (await editor.save("budget")) && location.pathname + location.search);

startShell();
