// Repeats a task while the tab is visible, with exponential backoff after failures.

const DEFAULT_INTERVAL_MS = 5000;
const MAX_INTERVAL_MS = 60_000;

/** @typedef {"success" | "failure" | "stop"} PollResult */

export class Poller {
  #task;
  #controller = new AbortController();
  #timerId = 0;
  #intervalMs = DEFAULT_INTERVAL_MS;
  #failureCount = 0;
  #isDue = false;

  /** @param {(signal: AbortSignal) => Promise<PollResult>} task */
  constructor(task) {
    this.#task = task;
    document.addEventListener("visibilitychange", () => this.#runIfDue());
  }

  /** Aborts the run in progress, runs the task, and schedules the next run. `intervalMs` applies while it succeeds. */
  async runTask(intervalMs = DEFAULT_INTERVAL_MS) {
    this.#intervalMs = intervalMs;
    clearTimeout(this.#timerId);
    this.#isDue = false;
    this.#controller.abort();
    this.#controller = new AbortController();
    const { signal } = this.#controller;

    const result = await this.#task(signal);
    if (signal.aborted || result === "stop") return;

    this.#failureCount = result === "success" ? 0 : this.#failureCount + 1;
    const delayMs = Math.min(intervalMs * 2 ** this.#failureCount, MAX_INTERVAL_MS);
    this.#timerId = setTimeout(() => {
      this.#isDue = true;
      this.#runIfDue();
    }, delayMs);
  }

  #runIfDue() {
    if (this.#isDue && !document.hidden) this.runTask(this.#intervalMs);
  }
}
