import { api } from "../shared/api.js";
import { Editor } from "../forms/editor.js";
import { element, sentence } from "../forms/field-errors.js";
import { control, onSubmit } from "../forms/form.js";
import { editRows, withoutRepeats } from "../forms/program-fields.js";
import { startShell } from "../shared/navigation.js";

// What a folder holds that is no part of its skill. A hidden file, such as .env, may hold a secret.
const LEFT_OUT = /(^|\/)(\.|(__pycache__|node_modules|Thumbs\.db|desktop\.ini)(\/|$))/;
const MOST_BYTES = 750_000;

const form = document.getElementById("skill");
const { name } = form.dataset;
const section = form.querySelector("[data-part=files]");
const alert = form.querySelector(".alert");
const rows = () => [...section.querySelectorAll(".skill-file")];
const pathOf = (row) => control(row, "path").value.trim();
// The bytes of each row's uploaded file, as base64.
const uploads = new WeakMap();

function fileIn(row) {
  const executable = control(row, "executable").checked;
  if (uploads.has(row)) return { base64: uploads.get(row), executable };
  const text = control(row, "text");
  const stored = row.dataset.storedFile;
  return stored && (!text || text.value === text.defaultValue) ? { ...JSON.parse(stored), executable } : { text: text.value, executable };
}

function settings(values) {
  const texts = ["description", "body", "front_matter"].map((field) => [field, values.get(field)]);
  return { ...Object.fromEntries(texts), files: withoutRepeats(section, rows().map((row) => [pathOf(row), fileIn(row)])) };
}

function textOf(bytes) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error("SKILL.md is not UTF-8 text; save it as UTF-8");
  }
}

function addUpload(path, bytes) {
  const binary = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  const row = document.getElementById("file").content.firstElementChild.cloneNode(true);
  const old = rows().find((each) => pathOf(each) === path);
  control(row, "path").value = path;
  // A browser is not told whether a file is executable.
  control(row, "executable").checked = old ? control(old, "executable").checked : binary.startsWith("#!");
  row.querySelector("details").replaceWith(element("p", { className: "label" }, `${bytes.length.toLocaleString("en")} bytes, to be saved.`));
  uploads.set(row, btoa(binary));
  if (old) old.replaceWith(row);
  else section.querySelector("[data-adds]").before(row);
}

async function upload(input) {
  const isFolder = input.name === "folder";
  const all = [...input.files].map((file) => [isFolder ? file.webkitRelativePath.replace(/^[^/]*\//, "") : file.name, file]);
  const files = all.filter(([path]) => !(isFolder && LEFT_OUT.test(path)));
  const isMain = ([path]) => path.toLowerCase() === "skill.md";
  if (isFolder && !files.some(isMain)) throw new Error("that folder has no SKILL.md");
  if (files.reduce((sum, [, file]) => sum + file.size, 0) > MOST_BYTES) throw new Error("that is too large for one save. Apply it with a crew file");
  const read = await Promise.all(files.map(async ([path, file]) => [path, new Uint8Array(await file.arrayBuffer())]));
  if (read.some(isMain)) form.elements.body.value = textOf(read.find(isMain)[1]);
  for (const each of read) if (!isMain(each)) addUpload(...each);
}

section.addEventListener("change", async ({ target }) => {
  if (target.type !== "file") return;
  alert.hidden = true;
  try {
    await upload(target);
  } catch (problem) {
    Object.assign(alert, { textContent: sentence(problem.message), hidden: false });
  }
  target.value = "";
});

editRows(form);
// A pasted SKILL.md changes the watched fields too.
const editor = name && new Editor(form, settings, { watched: ["description", "front_matter"] });

onSubmit(form, async (values) => {
  const typed = values.get("name")?.trim().toLowerCase().replace(/\s+/g, "-");
  const skill = editor ? await editor.save(`skills/${name}`) : await api("POST", "skills", { name: typed, ...settings(values) });
  return skill && `/skills/${skill.name}`;
});

startShell();
