// Shows a change's consequences, and asks whether to go ahead.

import { element, sentence } from "./field-errors.js";

/** Adds the question to the form, and returns it. `onAnswer` gets the keys that were agreed to, or null. */
export function askAbout(form, consequences, agreement, onAnswer) {
  const agree = element("button", { type: "button", className: "small danger" }, agreement);
  const decline = element("button", { type: "button", className: "small" }, "Not now");
  agree.addEventListener("click", () => onAnswer(consequences.map(({ key }) => key)));
  decline.addEventListener("click", () => onAnswer(null));
  const question = element(
    "div",
    { className: "notice consequences", role: "group", ariaLabel: "What this change does", tabIndex: -1 },
    element("b", {}, "Nothing is changed yet. This also:"),
    element("ul", {}, ...consequences.map(({ text }) => element("li", {}, sentence(text)))),
    element("div", { className: "row" }, agree, decline),
  );
  // Put the question below the form's own button, so that the second half of a double click cannot land on it.
  form.append(question);
  question.focus({ preventScroll: true });
  question.scrollIntoView({ block: "center" });
  return question;
}

/** Calls `send` with the agreed keys until the server asks for no more. Returns nothing if the person declines. */
export async function confirming(form, agreement, send) {
  for (let confirmed = []; confirmed; ) {
    try {
      return await send(confirmed);
    } catch (problem) {
      if (!problem.consequences) throw problem;
      let question;
      confirmed = await new Promise((answer) => {
        question = askAbout(form, problem.consequences, agreement, answer);
        // Withdraw the question when the form changes or is submitted again, because it no longer applies.
        for (const kind of ["input", "submit"]) form.addEventListener(kind, () => answer(null), { once: true });
      });
      question.remove();
    }
  }
}
