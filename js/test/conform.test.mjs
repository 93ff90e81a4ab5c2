// The package before `agui-wire conform --client`.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { PROGRAM, ROOT } from "./support.mjs";

test("it fails only what it inherits from the official client", () => {
  const command = [process.execPath, `${ROOT}js/test/client.mjs`];
  const known = `--known-failures=${ROOT}js/test/conform-known-failures.txt`;
  const { status, stdout, stderr } = spawnSync(PROGRAM, ["conform", "--client", "--json", known, "--", ...command], { encoding: "utf8" });
  assert(stdout, stderr);
  const { checks } = JSON.parse(stdout);
  assert(checks.length > 200);
  assert.deepEqual(checks.filter((check) => !["passed", "known-failure"].includes(check.status) || check.warning), []);
  assert.equal(status, 0, stderr);
});
