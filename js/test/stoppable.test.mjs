// What docs/browser.md tells LangGraph's users to add, so that Stop reaches their tools.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ResumableAgent } from "agui-wire";
import { ROOT, gateway, start } from "./support.mjs";

test("a StoppableAgent's tools stop, in the event loop and in a thread", async (t) => {
  const uvicorn = ["-B", "-m", "uvicorn", "--port", "0", "tests.endless_graph:app"];
  const python = start(`${ROOT}interop/.venv/bin/python`, uvicorn, { cwd: `${ROOT}examples/python` });
  t.after(() => python.child.kill("SIGKILL"));
  const url = await gateway(t, await python.says(/running on (\S+) /), "--resumable", "--single-user");
  for (const tool of ["awaiting", "blocking"]) {
    const agent = new ResumableAgent({ url, initialMessages: [{ id: "u", role: "user", content: tool }] });
    const run = agent.runAgent();
    await python.says(new RegExp(`${tool} started`));
    assert(!python.output.includes(`${tool} stopped`));
    agent.abortRun();
    await run;
    await python.says(new RegExp(`${tool} stopped`));
  }
});
