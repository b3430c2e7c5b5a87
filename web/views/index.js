// The views by name, each with the navigation tab that it belongs to. A view's modules load on demand, because
// requesting those of all views would double the time to the first paint.

/** @type {Map<string, { load: () => Promise<View>, tab: string, intervalMs?: number }>} */
export const VIEWS = new Map([
  ["overview", { load: async () => (await import("./overview.js")).renderOverviewView, tab: "overview" }],
  ["search", { load: async () => (await import("./search.js")).renderSearchView, tab: "overview", intervalMs: 30_000 }],
  ["user", { load: async () => (await import("./user.js")).renderUserView, tab: "usage" }],
  // Each report makes the leader account every running job.
  ["usage", { load: async () => (await import("./usage.js")).renderUsageView, tab: "usage", intervalMs: 60_000 }],
  ["queue-history", { load: async () => (await import("./queue-history.js")).renderQueueHistoryView, tab: "queues" }],
  ["queues", { load: async () => (await import("./queues.js")).renderQueuesView, tab: "queues" }],
  ["queue", { load: async () => (await import("./queue.js")).renderQueueView, tab: "queues" }],
  ["jobs", { load: async () => (await import("./jobs.js")).renderJobsView, tab: "jobs" }],
  ["job", { load: async () => (await import("./job.js")).renderJobView, tab: "jobs" }],
  ["clusters", { load: async () => (await import("./clusters.js")).renderClustersView, tab: "clusters" }],
  ["cluster", { load: async () => (await import("./clusters.js")).renderClusterView, tab: "clusters" }],
  ["policies", { load: async () => (await import("./policies.js")).renderPoliciesView, tab: "policies" }],
  ["policy", { load: async () => (await import("./policies.js")).renderPolicyView, tab: "policies" }],
]);
