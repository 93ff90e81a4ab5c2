// The package before `agui-wire conform --client`.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { PROGRAM, ROOT } from "./support.mjs";

test("it passes every check of conform --client", () => {
  const command = [process.execPath, `${ROOT}js/test/client.mjs`];
  const { status, stdout, stderr } = spawnSync(PROGRAM, ["conform", "--client", "--json", "--", ...command], { encoding: "utf8" });
  assert(stdout, stderr);
  const { checks } = JSON.parse(stdout);
  assert(checks.length >= 50);
  assert.deepEqual(checks.filter((check) => check.outcome !== "passed" || check.warning), []);
  assert.equal(status, 0, stderr);
});
