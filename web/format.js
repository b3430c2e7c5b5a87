// Formats numbers, sizes, timestamps and enum values for display.

const numberFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const oneDecimalFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const exactFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 21 });
const roundedFormat = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const dateTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** The API computes fractions as 32-bit floats. */
const FLOAT_TOLERANCE = 1e-6;
const BYTE_UNITS = ["MiB", "GiB", "TiB", "PiB"];
const MAX_BYTE_DECIMALS = 4;
const byteFormat = new Intl.NumberFormat("en", { maximumFractionDigits: MAX_BYTE_DECIMALS });

/** @param {Numeric} value */
export function formatNumber(value = 0) {
  return numberFormat.format(Number(value));
}

/**
 * Formats a configured value, which must not be rounded.
 * @param {Numeric} value
 */
export function formatExact(value = 0) {
  return exactFormat.format(Number(value));
}

/**
 * @param {Numeric} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  const suffix = Number(count) === 1 ? "" : "s";
  return `${formatNumber(count)} ${noun}${suffix}`;
}

/**
 * Rounds a computed fraction, but never to 0% or 100%.
 * @param {Numeric} value
 */
export function formatPercent(value = 0) {
  const fraction = Number(value);
  if (fraction > 0 && fraction < 0.0005) return "<0.1%";
  if (fraction >= 0.9995 && fraction < 1 - FLOAT_TOLERANCE) return ">99.9%";
  return `${oneDecimalFormat.format(fraction * 100)}%`;
}

/**
 * Uses the largest unit, and the fewest decimals, that no other whole number of MiB shares.
 * @param {number} mebibytes
 */
export function formatBytes(mebibytes) {
  for (let exponent = BYTE_UNITS.length - 1; exponent >= 0; exponent--) {
    const unitSize = 1024 ** exponent;
    for (let decimalCount = 0; decimalCount <= MAX_BYTE_DECIMALS && mebibytes >= unitSize; decimalCount++) {
      const value = Number((mebibytes / unitSize).toFixed(decimalCount));
      if (Math.round(value * unitSize) === Math.round(mebibytes)) {
        return `${byteFormat.format(value)} ${BYTE_UNITS[exponent]}`;
      }
    }
  }
  return "0";
}

/**
 * Returns the largest unit of which `mebibytes` is at least one.
 * @param {number} mebibytes
 */
export function selectByteUnit(mebibytes) {
  const exponent = Math.max(
    0,
    BYTE_UNITS.findLastIndex((_, index) => mebibytes >= 1024 ** index),
  );
  return { name: BYTE_UNITS[exponent], size: 1024 ** exponent };
}

/**
 * Formats a measurement, such as an average, with three significant digits or as an integer.
 * @param {number} value
 */
export function formatRounded(value) {
  return roundedFormat.format(value);
}

/** @param {number} megabitsPerSecond */
export function formatBandwidth(megabitsPerSecond) {
  return `${formatNumber(megabitsPerSecond)} Mbit/s`;
}

/** @param {string | undefined} partition */
export function formatPartition(partition) {
  return partition || "(no label)";
}

/** @param {string | undefined} timestamp */
export function formatTimestamp(timestamp) {
  return timestamp && dateTimeFormat.format(new Date(timestamp));
}

/**
 * Formats the interval from `startTime` to `endTime` (default: now) in its two largest units.
 * @param {string} startTime
 * @param {string} [endTime]
 */
export function formatDuration(startTime, endTime) {
  const endTimeMs = endTime ? Date.parse(endTime) : Date.now();
  const seconds = Math.max(0, Math.floor((endTimeMs - Date.parse(startTime)) / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const days = Math.floor(hours / 24);

  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  if (minutes) return `${minutes}m ${seconds % 60}s`;
  return `${seconds}s`;
}

/** Formats `WAIT_REASON_USER_LIMIT` as `user limit`. Every displayed enum has a two-word prefix. */
export function formatEnum(value = "") {
  return String(value).split("_").slice(2).join(" ").toLowerCase();
}

/**
 * Removes the ANSI sequences with which a program sets colors and moves the cursor.
 * @param {string} text
 */
export function stripControlSequences(text) {
  // eslint-disable-next-line no-control-regex
  return text.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "");
}

/** @param {Record<string, string>} labels */
export function formatLabels(labels = {}) {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${value}`);
  return pairs.sort().join(", ");
}

/**
 * The API's `runningJobs` counts all active jobs, including those that are still starting.
 * @param {{ runningJobs?: Numeric, startingJobs?: Numeric }} counts
 */
export function countRunningJobs({ runningJobs = 0, startingJobs = 0 }) {
  return Number(runningJobs) - Number(startingJobs);
}
