// The sign-in form, which is shown after the gateway rejects an RPC as unauthenticated.

import { clearToken, getToken, setToken } from "../api.js";
import { h } from "../dom.js";
import * as ui from "../widgets.js";

/** The pattern admits only printable ASCII, because the token is sent in an HTTP header. */
const TOKEN_INPUT_ATTRIBUTES = {
  type: "password",
  required: true,
  pattern: "\\s*[!-~]+\\s*",
  title: "A token consists of printable ASCII characters, without spaces.",
};

/**
 * Clears the stored token, which the gateway has rejected.
 * @param {Error} error
 * @param {() => void} reloadView Called after the user enters another token.
 */
export function renderSignInForm(error, reloadView) {
  const wasTokenRejected = Boolean(getToken());
  clearToken();

  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  const handleSubmit = (event) => {
    event.preventDefault();
    setToken(String(new FormData(event.currentTarget).get("token")).trim());
    reloadView();
  };

  return h(
    "form",
    { class: "sign-in", onSubmit: handleSubmit },
    ui.renderHeading("Sign in"),
    wasTokenRejected ? ui.renderError(error) : h("p", { class: "muted" }, error.message),
    ui.renderInput("Token", "token", "", TOKEN_INPUT_ATTRIBUTES),
    h("button", { class: "primary" }, "Sign in"),
    ui.renderMutedText(
      "Use a token from your identity provider or from ",
      h("code", {}, "schedgate credentials issue"),
      ". The token is stored only in this tab.",
    ),
  );
}
