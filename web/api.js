// Client for the gateway's JSON API, using the signed-in user's token. Responses omit unset fields, and encode 64-bit
// integers as strings.

const TOKEN_STORAGE_KEY = "schedgate-token";
const MAX_PAGE_SIZE = 1000;
const TIMEOUT_SECONDS = 10;

/** These errors are independent of the requested data, and a retry may succeed. */
export const TRANSIENT_CODES = ["unavailable", "deadline_exceeded", "resource_exhausted", "aborted", "internal"];

export function getToken() {
  return sessionStorage.getItem(TOKEN_STORAGE_KEY);
}

/** @param {string} token */
export function setToken(token) {
  sessionStorage.setItem(TOKEN_STORAGE_KEY, token);
}

export function clearToken() {
  sessionStorage.removeItem(TOKEN_STORAGE_KEY);
}

export class RpcError extends Error {
  /**
   * @param {string} code The Connect protocol's name for the status, such as `not_found`.
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * Whether `error` is an `RpcError` with one of `codes`.
 * @param {unknown} error
 * @param {string[]} codes
 * @returns {error is RpcError}
 */
export function hasErrorCode(error, ...codes) {
  return error instanceof RpcError && codes.includes(error.code);
}

function buildTimeoutError() {
  return new RpcError("deadline_exceeded", `The request timed out: no response within ${TIMEOUT_SECONDS} s.`);
}

/**
 * Applies the timeout and the error type of an RPC to a dynamic import from the gateway.
 * @template Exports
 * @param {Promise<Exports>} importPromise
 * @returns {Promise<Exports>}
 */
export function waitForImport(importPromise) {
  return new Promise((resolve, reject) => {
    const timerId = setTimeout(() => reject(buildTimeoutError()), TIMEOUT_SECONDS * 1000);
    // A browser may not retry an import that has failed.
    const handleFailure = () => reject(new RpcError("unavailable", "A script could not be loaded. Reload the page."));
    importPromise.then(resolve, handleFailure).finally(() => clearTimeout(timerId));
  });
}

/** Sends the RPCs of one view or action. */
export class ApiClient {
  #signal;

  /** Aborting `signal` cancels all RPCs. */
  constructor(signal = new AbortController().signal) {
    this.#signal = signal;
  }

  /**
   * @template {RpcName} Name
   * @param {Name} method
   * @param {RpcRequest<Name>} request
   * @returns {Promise<RpcResponse<Name>>}
   */
  async callRpc(method, request = {}) {
    const timeoutSignal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
    try {
      return await sendRequest(method, request, AbortSignal.any([this.#signal, timeoutSignal]));
    } catch (error) {
      if (timeoutSignal.aborted) throw buildTimeoutError();
      if (error instanceof RpcError) throw error;
      throw new RpcError("unavailable", "The gateway is not responding. Check that it is running.");
    }
  }

  /**
   * Like `callRpc`, but returns an empty response for `not_found`.
   * @template {RpcName} Name
   * @param {Name} method
   * @param {RpcRequest<Name>} request
   * @returns {Promise<RpcResponse<Name>>}
   */
  async findResource(method, request) {
    try {
      return await this.callRpc(method, request);
    } catch (error) {
      if (hasErrorCode(error, "not_found")) return {};
      throw error;
    }
  }

  /**
   * Concatenates `field` from consecutive pages of a list RPC, up to `maxItems`.
   * @template {RpcName} Name
   * @template {keyof RpcResponse<Name>} Field
   * @param {Name} method
   * @param {Field} field
   * @param {RpcRequest<Name>} request
   * @returns {Promise<Extract<RpcResponse<Name>[Field], unknown[]>[number][]>}
   */
  async listItems(method, field, request, maxItems = Infinity) {
    const items = [];
    let pageToken;
    do {
      const pageSize = Math.min(MAX_PAGE_SIZE, maxItems - items.length);
      /** @type {any} */
      const response = await this.callRpc(method, { ...request, pageSize, pageToken });
      items.push(...(response[field] ?? []));
      pageToken = response.nextPageToken;
    } while (pageToken && items.length < maxItems);
    return items;
  }
}

/**
 * @param {RpcName} method
 * @param {object} request
 * @param {AbortSignal} signal
 */
async function sendRequest(method, request, signal) {
  const headers = new Headers({ "Content-Type": "application/json" });
  const token = getToken();
  if (token) headers.set("Authorization", `Bearer ${token}`);

  const body = JSON.stringify(request);
  const response = await fetch(`schedgate.v1.${method}`, { method: "POST", headers, body, signal });
  if (response.ok) return response.json();

  // An error from a proxy is not JSON.
  const error = await response.json().catch(() => ({}));
  throw new RpcError(error.code ?? "unavailable", error.message ?? `The response status was ${response.status}.`);
}
