// Saves a project. The server first tries its repository, which can take a while.

import { api } from "../shared/api.js";

const TIMEOUT_MS = 180_000;

/** Reads the fields that every project has. If `credential` is absent, a project keeps its stored one. */
export const basics = (values) => ({
  source: values.get("source"),
  credential: values.get("credential").trim() || (values.has("forget_credential") ? null : undefined),
  setup: values.get("setup"),
});

/** Saves a project, and shows progress in the element `status` while the server checks the repository. */
export async function saveProject(method, path, project, status) {
  const before = status.textContent;
  status.textContent = "Trying the repository. This can take a minute…";
  try {
    return await api(method, path, project, TIMEOUT_MS);
  } finally {
    status.textContent = before;
  }
}
