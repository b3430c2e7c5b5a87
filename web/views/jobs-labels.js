// The text of a label filter: `name=value` pairs, separated by commas. A comma ends a value only if another pair follows.
// A name or value that is still ambiguous is quoted, as a JSON string.

import { RpcError } from "../api.js";

const QUOTED_TERM = String.raw`\s*"(?:[^"\\]|\\.)*"\s*`;
const NAME = `${QUOTED_TERM}|[^,=]+`;
const PAIR_PATTERN = new RegExp(`(${NAME})=(${QUOTED_TERM}|.*?)(?:,(?=(?:${NAME})=)|$)`, "gsy");
const QUOTED_TERM_PATTERN = new RegExp(`^${QUOTED_TERM}$`);

/**
 * @param {string} text
 * @returns {Record<string, string>}
 */
export function parseLabelFilter(text) {
  const matches = [...text.matchAll(PAIR_PATTERN)];
  if (matches.length === 0 && text.trim()) {
    throw new RpcError("invalid_argument", `Invalid label "${text}": expected name=value.`);
  }
  return Object.fromEntries(matches.map(([, name = "", value = ""]) => [parseTerm(name), parseTerm(value)]));
}

/**
 * Returns the filter that matches exactly this label.
 * @param {string} name
 * @param {string} value
 */
export function formatLabelFilter(name, value) {
  return [name, value].map((term) => (/[\s,="]/.test(term) ? JSON.stringify(term) : term)).join("=");
}

/** @param {string} term */
function parseTerm(term) {
  if (!QUOTED_TERM_PATTERN.test(term)) return term.trim();

  try {
    return JSON.parse(term);
  } catch {
    throw new RpcError("invalid_argument", `Invalid label text ${term}: expected a JSON string.`);
  }
}
