// The confirmation dialog of an action. It is outside the view, so that live updates do not affect it.
// Entry point: `renderActionButton`.

import { ApiClient, hasErrorCode } from "../api.js";
import { getElement, h, render } from "../dom.js";
import { refreshView } from "../route.js";
import { renderError, renderInput, renderMutedText } from "../widgets.js";

const RESULT_DISPLAY_MS = 10_000;
const MAX_REASON_LENGTH = 1024;
/** After these errors, the gateway may or may not have applied the request. */
const INDETERMINATE_CODES = ["unavailable", "deadline_exceeded", "internal", "unknown"];

/**
 * @typedef {object} Action
 * @property {string} title
 * @property {string} confirmText
 * @property {boolean} [isDestructive]
 * @property {Content} [fields] The inputs whose values `Plan.execute` receives.
 * @property {(api: ApiClient) => Promise<Plan>} loadPlan Reads the current state, or does a dry run.
 */

/**
 * @typedef {object} Plan
 * @property {Content} effect
 * @property {(values: Record<string, string>) => Promise<string>} [execute] Returns the result's message. It must be
 *   idempotent, because the user can retry it. If it is absent, `effect` has the reason.
 */

let resultTimerId = 0;

/**
 * @param {string} text
 * @param {Action} action
 */
export function renderActionButton(text, action) {
  const attributes = { type: "button", class: action.isDestructive ? "danger" : undefined, "aria-haspopup": "dialog" };
  return h("button", { ...attributes, key: text, onClick: () => new ConfirmationDialog(action).open() }, text);
}

/** Renders the input of the value `reason`. */
export function renderReasonInput(label = "Reason (optional; every user can read it)") {
  return renderInput(label, "reason", "", {
    type: "text",
    maxLength: MAX_REASON_LENGTH,
  });
}

class ConfirmationDialog {
  #action;
  #element = document.createElement("dialog");
  /** @type {Plan | null} */
  #plan = null;
  #errorMessage = "";
  #isBusy = false;
  /** Whether an attempt has failed with an unknown outcome. */
  #mayHaveExecuted = false;

  /** @param {Action} action */
  constructor(action) {
    this.#action = action;
  }

  open() {
    const close = () => this.#element.close();
    addEventListener("hashchange", close);
    this.#element.addEventListener("close", () => {
      removeEventListener("hashchange", close);
      this.#element.remove();
    });

    this.#element.setAttribute("aria-labelledby", "dialog-title");
    this.#element.setAttribute("aria-describedby", "dialog-effect");
    document.body.append(this.#element);
    this.#loadPlan();
    this.#element.showModal();
  }

  async #loadPlan() {
    this.#plan = null;
    this.#mayHaveExecuted = false;
    await this.#runStep(async () => {
      this.#plan = await this.#action.loadPlan(new ApiClient());
    });
  }

  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  async #handleSubmit(event) {
    event.preventDefault();
    const execute = this.#plan?.execute;
    if (this.#isBusy) return;
    if (!this.#plan) return this.#loadPlan();
    if (!execute) return;

    const fields = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
    await this.#runStep(async () => {
      const message = await execute(Object.fromEntries(fields));
      this.#element.close();
      await refreshView();
      showResult(message);
    });
  }

  /** @param {() => Promise<void>} step */
  async #runStep(step) {
    this.#isBusy = true;
    this.#errorMessage = "";
    this.#render();

    try {
      await step();
    } catch (error) {
      this.#handleError(error);
    }
    this.#isBusy = false;
    this.#render();
  }

  /** @param {unknown} error */
  #handleError(error) {
    const message = error instanceof Error ? error.message : String(error);

    if (hasErrorCode(error, "aborted")) {
      const cause = this.#mayHaveExecuted
        ? "It has changed since this preview, possibly by your previous attempt, so this attempt was not applied."
        : "A concurrent change has made this preview stale, so your change was not applied.";
      this.#errorMessage = `${cause} Details: ${message}`;
      this.#plan = null;
    } else if (this.#plan && hasErrorCode(error, ...INDETERMINATE_CODES)) {
      this.#mayHaveExecuted = true;
      this.#errorMessage = `The action may not have been applied. A retry will not apply it twice. Details: ${message}`;
    } else {
      this.#errorMessage = message;
    }

    // The user may have closed the dialog while the request was in progress.
    if (!this.#element.open && this.#plan) showResult(`${this.#action.title} ${this.#errorMessage}`);
  }

  #render() {
    const { title, fields } = this.#action;
    const effect = this.#plan?.effect ?? (this.#isBusy && renderMutedText("Loading the effect…"));

    const form = h(
      "form",
      { onSubmit: this.#handleSubmit.bind(this), onKeyDown: ignoreRepeatedEnter, "aria-busy": this.#isBusy },
      h("h2", { id: "dialog-title" }, title),
      h("div", { id: "dialog-effect", "aria-live": "polite" }, effect),
      fields,
      this.#errorMessage !== "" && renderError({ message: this.#errorMessage }),
      h(
        "div",
        { class: "actions" },
        h("button", { type: "button", onClick: () => this.#element.close() }, "Close"),
        this.#renderSubmitButton(),
      ),
    );
    render(form, this.#element);
  }

  /** A disabled button would lose the focus, so it has only `aria-disabled`. */
  #renderSubmitButton() {
    const { confirmText, isDestructive } = this.#action;
    const needsReload = !this.#plan && !this.#isBusy;
    const attributes = {
      class: isDestructive && !needsReload ? "primary danger" : "primary",
      "aria-disabled": this.#isBusy || (!needsReload && !this.#plan?.execute),
      onClick: ignoreSecondClick,
    };
    return h("button", attributes, needsReload ? "Reload preview" : confirmText);
  }
}

/**
 * The second click of a double click on the button that opened the dialog must not confirm it.
 * @param {MouseEvent} event
 */
function ignoreSecondClick(event) {
  if (event.detail > 1) event.preventDefault();
}

/**
 * An auto-repeated Enter key must not confirm the dialog.
 * @param {KeyboardEvent} event
 */
function ignoreRepeatedEnter(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}

/** @param {string} message */
function showResult(message) {
  const resultElement = getElement("#action-result");
  resultElement.textContent = message;
  clearTimeout(resultTimerId);
  resultTimerId = setTimeout(() => resultElement.replaceChildren(), RESULT_DISPLAY_MS);

  // The update may have removed the button that opened the dialog.
  if (document.activeElement === document.body) getElement("main").focus({ preventScroll: true });
}
