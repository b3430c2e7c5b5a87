// Writes CSV in which no cell is evaluated as a spreadsheet formula, as the CLI does.

/** Some locales split cells at semicolons, so a formula can also start after one. */
const FORMULA_START = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;

/** @param {(string | number | boolean)[][]} records */
export function formatCsv(records) {
  return records.map((cells) => `${cells.map(formatCell).join(",")}\n`).join("");
}

/** @param {string | number | boolean} cell */
function formatCell(cell) {
  if (typeof cell !== "string") return String(cell);

  const text = cell.replace(FORMULA_START, "$1'");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
