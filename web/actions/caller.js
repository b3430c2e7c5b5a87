// The caller's identity and permissions. The gateway decides which actions are allowed; no rule is repeated here.

import { hasErrorCode } from "../api.js";
import { getElement, h, render } from "../dom.js";
import { renderBadge, renderMutedText, renderUserLink } from "../widgets.js";

/**
 * @param {import("../api.js").ApiClient} api
 * @param {pb.GetCallerRequestJson} subjects The job and the queue whose permissions to include.
 */
export function fetchCaller(api, subjects = {}) {
  return api.callRpc("CallerService/GetCaller", subjects);
}

/**
 * @param {pb.GetCallerResponseJson} caller
 * @param {pb.ActionJson} action
 */
export function findPermission(caller, action) {
  return caller.permissions?.find((permission) => permission.action === action);
}

/**
 * @param {pb.GetCallerResponseJson} caller
 * @param {pb.ActionJson} action
 */
export function isAllowed(caller, action) {
  return findPermission(caller, action)?.allowed ?? false;
}

/**
 * Shows the signed-in user in the header. Only the view reports errors, since its RPCs fail with the same ones.
 * @param {import("../api.js").ApiClient} api
 */
export async function updateIdentity(api) {
  const container = getElement("#identity");
  try {
    render(renderIdentity(await fetchCaller(api)), container);
  } catch (error) {
    if (hasErrorCode(error, "unauthenticated", "permission_denied")) render(null, container);
  }
}

/** @param {pb.GetCallerResponseJson} caller */
function renderIdentity({ user, groups, administrator, service }) {
  if (!user) return h("span", { title: "Every caller has every role." }, renderMutedText("No authentication"));

  return h(
    "span",
    { title: groups && `Groups: ${groups.join(", ")}` },
    renderMutedText("Signed in as "),
    renderUserLink(user),
    administrator && [" ", renderBadge("administrator", "info")],
    service && [" ", renderBadge("service", "info")],
  );
}
