// A model runner's settings, and the call that tests them.

import { api } from "../shared/api.js";
import { clearFaults, explain, markFaults } from "./field-errors.js";

export class ModelFields {
  #form;
  #context;
  #tested;

  /** `context()` gives further fields of the test call: the host, and the agent whose stored key it may use. */
  constructor(form, context = () => ({})) {
    this.#form = form;
    this.#context = context;
    const { provider, model, base_url: baseUrl, api_key: key, test } = form.elements;
    const baseUrlField = baseUrl.closest("label");

    function suit() {
      const { variable } = provider.selectedOptions[0].dataset;
      baseUrl.required = provider.value === "openai-compatible";
      const isInUse = baseUrl.required || baseUrl.value;
      document.getElementById(isInUse ? "base-url-required" : "base-url-optional").append(baseUrlField);
      document.getElementById("base-url-required").hidden = !isInUse;
      const hint = document.getElementById("without-key");
      if (hint) hint.textContent = variable ? `If empty, the host's ${variable} is used.` : "A local server may need none.";
    }

    // A stored key is only sent to the provider and address that it was given for.
    const place = () => `${provider.value} ${baseUrl.value.trim()}`;
    const placeOfKey = key.placeholder && place();
    form.addEventListener("input", () => {
      if (placeOfKey) key.placeholder = place() === placeOfKey ? "A key is stored" : "Enter the key again, for the new address";
    });

    const suggestion = () => provider.selectedOptions[0].dataset.model;
    let suggested = suggestion();
    model.value ||= suggested;
    provider.addEventListener("change", () => {
      if (!model.value || model.value === suggested) model.value = suggestion();
      suggested = suggestion();
      suit();
    });
    suit();
    // In these fields Enter means "try it", not "submit the whole form".
    for (const input of [model, baseUrl, key]) {
      input.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), test.click()));
    }
    test.addEventListener("click", () => model.reportValidity() && baseUrl.reportValidity() && this.test());
  }

  /** The runner's settings as the API takes them. If `api_key` is absent, an agent keeps its stored key. */
  get runner() {
    const values = new FormData(this.#form);
    const given = (name) => values.get(name).trim() || undefined;
    return {
      kind: "model",
      model: `${values.get("provider")}:${values.get("model").trim()}`,
      base_url: given("base_url"),
      api_key: given("api_key") ?? (values.has("forget_key") ? null : undefined),
      api_key_env: given("api_key_env"),
      context_tokens: given("context_tokens") && Number(values.get("context_tokens")),
    };
  }

  /** Whether these very settings have been tested, with whatever result. */
  get isTested() {
    return this.#tested === JSON.stringify(this.runner);
  }

  /** Tests the settings, shows the model's reply or the provider's error, and returns whether the call worked. */
  async test() {
    const button = this.#form.elements.test;
    const result = document.getElementById("test-result");
    const show = (tone, text) => Object.assign(result, { className: `notice ${tone}`, textContent: text, hidden: false });
    const body = { runner: this.runner, ...this.#context() };
    button.disabled = true;
    show("", "Calling the model…");
    clearFaults(this.#form);
    const { ok, text } = await api("POST", "models/test", body).catch((problem) => {
      markFaults(this.#form, problem);
      return { ok: false, text: explain(this.#form, problem) };
    });
    this.#tested = JSON.stringify(body.runner);
    show(ok ? "good" : "bad", ok ? `It works. The model said: ${text}` : text);
    button.disabled = false;
    return ok;
  }
}
