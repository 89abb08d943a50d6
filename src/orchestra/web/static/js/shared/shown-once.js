// A card for a secret that the server gives only once, with a button that copies it.

/** Returns a function that shows a secret, and whose it is. */
export function shownOnce(card) {
  const field = card.querySelector("[readonly]");
  const status = card.querySelector("[role=status]");

  card.querySelector("button").addEventListener("click", async () => {
    field.select();
    try {
      await navigator.clipboard.writeText(field.value);
      status.textContent = "Copied.";
    } catch {
      // A page that came over plain HTTP has no clipboard.
      status.textContent = "This browser does not let the page copy. It is selected; copy it yourself.";
    }
  });

  return (whose, secret) => {
    card.querySelector("b").textContent = whose;
    field.value = secret;
    status.textContent = "";
    card.hidden = false;
    field.focus();
    field.select();
  };
}
