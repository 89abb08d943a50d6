// Decides whether the text in the composer answers an agent's question.
// By default it does only if the question arose from the writer's own request and was shown before typing began.

export class Answering {
  #form;
  #box;
  #me;
  #wasEmpty;
  #seen = [];
  #chosen = new Map();

  constructor(form, box, me) {
    this.#me = me;
    this.#form = form;
    this.#box = box;
    this.#wasEmpty = !box.value;
    box.addEventListener("input", () => {
      if (this.#wasEmpty) this.#seen = this.#myQuestions();
      this.#wasEmpty = !box.value;
    });
    form.addEventListener("change", ({ target }) => target.name === "answer" && this.#chosen.set(Number(target.value), target.checked));
  }

  #myQuestions() {
    const cards = document.querySelectorAll(`#cards [data-asked-for~="${CSS.escape(this.#me)}"]`);
    return [...cards].map((card) => Number(card.id.replace("card-", "")));
  }

  #answers(id) {
    return this.#chosen.get(id) ?? (this.#box.value ? this.#seen : this.#myQuestions()).includes(id);
  }

  /** Sets the "answer" checkbox. Call it after the line that holds the checkbox has been redrawn. */
  show() {
    const tick = this.#form.elements.answer;
    if (tick) tick.checked = this.#answers(Number(tick.value));
  }

  /**
   * Returns the id of the question that the message being sent answers, or null. The checkbox may lag behind the card.
   */
  take() {
    const id = Number(this.#form.elements.answer?.value ?? (this.#seen.length === 1 && this.#seen[0]));
    const answers = id && this.#answers(id) ? id : null;
    this.#chosen.clear();
    return answers;
  }
}
