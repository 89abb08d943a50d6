// Saves a project. The server first tries its repository, which can take a while.

import { api } from "../shared/api.js";

const PATIENCE_MS = 180_000;

/** With no `credential` at all, a project keeps the one that it has. */
export const basics = (values) => ({
  source: values.get("source"),
  credential: values.get("credential").trim() || (values.has("forget_credential") ? null : undefined),
  setup: values.get("setup"),
});

/** `status` is an element that says so meanwhile. */
export async function saveProject(method, path, project, status) {
  const before = status.textContent;
  status.textContent = "Trying the repository. This can take a minute…";
  try {
    return await api(method, path, project, PATIENCE_MS);
  } finally {
    status.textContent = before;
  }
}
