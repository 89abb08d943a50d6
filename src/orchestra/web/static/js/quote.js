// The message that is being replied to.

const bar = document.getElementById("replying");
const gist = (entry) => entry.querySelector(".prose")?.textContent.trim().slice(0, 200) || entry.querySelector(".files bdi")?.textContent;

export function showQuote(element, quote) {
  element.hidden = !quote;
  element.querySelector("b").textContent = quote?.author;
  element.querySelector("bdi").textContent = quote?.text;
}

export class Quote {
  #shelf;
  #quote;

  constructor(shelf, onReply) {
    this.#shelf = shelf;
    this.set(shelf.read());
    bar.querySelector("button").addEventListener("click", () => (this.take(), onReply()));
    document.addEventListener("click", ({ target }) => {
      const id = Number(target.closest("[data-reply]")?.dataset.reply);
      if (!id) return;
      const entry = target.closest("article");
      this.set({ id, author: entry.querySelector(".handle").textContent, text: gist(entry) });
      onReply(entry.matches(".automated") ? null : this.#quote.author);
    });
  }

  set(quote = null) {
    this.#shelf.write((this.#quote = quote));
    showQuote(bar, quote);
  }

  take() {
    const quote = this.#quote;
    this.set();
    return quote;
  }

  /** What a redaction takes from a message goes from its quotes too. */
  follow(entry) {
    const id = Number(entry.id.match(/^message-(\d+)/)?.[1]);
    const text = "redacted" in entry.dataset ? "This message was redacted." : gist(entry);
    for (const shown of document.querySelectorAll(`[data-quotes="${id}"] bdi`)) shown.textContent = text;
    if (id === this.#quote?.id) this.set({ ...this.#quote, text });
  }
}
