// The search box of the overview and of the search view.

import { h } from "../dom.js";
import { buildHash, navigate } from "../route.js";
import * as ui from "../widgets.js";

const MAX_TEXT_LENGTH = 256;

/** @param {string} [initialText] */
export function renderSearchForm(initialText) {
  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  const handleSubmit = (event) => {
    event.preventDefault();
    navigate(buildHash("search", { text: String(new FormData(event.currentTarget).get("text")).trim() }));
  };
  const attributes = {
    placeholder: "Job id or name, application id, user, queue or cluster",
    maxLength: MAX_TEXT_LENGTH,
  };
  return h(
    "form",
    { class: "filters search", role: "search", onSubmit: handleSubmit },
    ui.renderInput("Search", "text", initialText, attributes),
    h("button", { class: "primary" }, "Find"),
  );
}
