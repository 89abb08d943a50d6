// Sends requests to the server as the person who is signed in.

const csrf = document.querySelector("meta[name=csrf]").content;
// The default timeout, which is longer than a model's test call may take.
const TIMEOUT_MS = 90_000;

export class Problem extends Error {
  /** `status` is 0 if no answer came, in which case the server may or may not have acted. */
  constructor(status, message, { faults, current, consequences } = {}) {
    super(message);
    Object.assign(this, { status, faults, current, consequences });
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export async function request(method, path, body, timeoutMs = TIMEOUT_MS) {
  let response, text;
  try {
    response = await fetch(path, {
      method,
      headers: { "Content-Type": "application/json", "X-CSRF-Token": csrf },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(timeoutMs),
    });
    text = await response.text();
  } catch {
    throw new Problem(0, "The server cannot be reached.");
  }
  return answerIn(response.status, response.headers.get("Content-Type"), text);
}

/**
 * Prepares an upload, and returns the unsent request and its response. It uses XHR because `fetch` reports no progress.
 */
export function upload(path) {
  const it = new XMLHttpRequest();
  it.open("POST", `/api/v1/${path}`);
  it.setRequestHeader("X-CSRF-Token", csrf);
  const ended = new Promise((resolve) => (it.onloadend = resolve));
  return [it, ended.then(() => answerIn(it.status, it.getResponseHeader("Content-Type"), it.responseText))];
}

function answerIn(status, type, text) {
  // The response may not be JSON, because a proxy may answer in the server's place.
  const answer = type?.includes("json") ? JSON.parse(text) : null;
  if (status < 300 && answer) return answer;
  const detail = answer?.detail ?? (status ? `the server answered with status ${status}` : "the upload broke off");
  throw new Problem(status, detail[0].toUpperCase() + detail.slice(1).replace(/(?<![.?)])$/, "."), answer ?? {});
}

export const api = (method, path, ...rest) => request(method, `/api/v1/${path}`, ...rest);
