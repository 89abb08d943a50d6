// Calls to the server, as the person who is signed in.

const csrf = document.querySelector("meta[name=csrf]").content;
// Longer than a model's test call may take.
const PATIENCE_MS = 90_000;

export class Problem extends Error {
  /** `status` is 0 if no answer came, in which case the server may or may not have acted. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export async function request(method, path, body, patience = PATIENCE_MS) {
  let response, text;
  try {
    response = await fetch(path, {
      method,
      headers: { "Content-Type": "application/json", "X-CSRF-Token": csrf },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(patience),
    });
    text = await response.text();
  } catch {
    throw new Problem(0, "The server cannot be reached.");
  }
  // A proxy may answer in the server's place.
  const answer = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok && answer) return answer;
  const detail = answer?.detail ?? `the server answered with status ${response.status}`;
  throw new Problem(response.status, detail[0].toUpperCase() + detail.slice(1).replace(/(?<![.?)])$/, "."));
}

export const api = (method, path, ...rest) => request(method, `/api/v1/${path}`, ...rest);
