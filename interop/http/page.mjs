// Runs in a browser: reads the agent of its own origin through fetch, and posts back each read.
export {};

/** @type {{ encoding?: string | null, reads: { at: number, bytes: number[] }[], error?: string }} */
const seen = { reads: [] };
try {
  const response = await fetch("/agent", {
    method: "POST",
    headers: { "Content-Type": "application/json", Accept: "application/vnd.ag-ui.event+proto" },
    body: JSON.stringify({ threadId: "t", runId: "r", messages: [] }),
  });
  seen.encoding = response.headers.get("Content-Encoding");
  for await (const bytes of response.body ?? []) {
    seen.reads.push({ at: performance.now(), bytes: [...bytes] });
  }
} catch (error) {
  seen.error = String(error);
}
await fetch("/report", { method: "POST", body: JSON.stringify(seen) });
