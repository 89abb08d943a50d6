// Saves the monthly budget that a form proposes when a model or a coding agent is connected.

import { api } from "../shared/api.js";

// What this page knows to be stored. The server refuses to replace a budget that someone else has set since.
let seen = { budget_usd: null, budget_tokens: null };

/** Call it before adding the agents, so that the budget covers their first turns. */
export async function saveProposedBudget(values) {
  if (!values.has("budget_usd")) return;
  const budget = Object.fromEntries(Object.keys(seen).map((name) => [name, values.get(name) ? Number(values.get(name)) : null]));
  if (Object.keys(seen).every((name) => budget[name] === seen[name])) return;
  try {
    await api("PATCH", "budget", { ...budget, seen });
    seen = budget;
  } catch (problem) {
    if (!problem.current) throw problem;
    for (const proposal of document.querySelectorAll("[data-proposed-budget]")) proposal.remove();
    throw new Error("Another admin has just set the monthly budget, and it was kept. Press again to go on with theirs.");
  }
}
