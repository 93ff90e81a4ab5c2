// The package before the program's judges: `parity`, and the Rust codec itself.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { DecodeError, decodeEvent } from "agui-wire/codec";
import { mutator } from "./mutate.mjs";
import { PROGRAM, ROOT } from "./support.mjs";

const ADAPTER = ["--", process.execPath, `${ROOT}interop/adapters/agui-wire-js/adapter.mjs`];

function judge(command, ...parameters) {
  const { status, stdout, stderr } = spawnSync(PROGRAM, [command, "--json", ...parameters], { maxBuffer: 1 << 30, encoding: "utf8" });
  assert(stdout, stderr);
  const { checks } = JSON.parse(stdout);
  assert.deepEqual(checks.filter((check) => check.status === "failed").slice(0, 3), []);
  assert.equal(status, 0, stderr);
  return checks;
}

test("it passes every check of parity that it supports, as docs/results.md says", () => {
  const compare = ["-m", "interop.adapters.compare", "check", "--only", "agui-wire-js", "--program", PROGRAM];
  const { status, stdout, stderr } = spawnSync("python3", compare, { cwd: ROOT, encoding: "utf8" });
  assert.equal(status, 0, stdout + stderr);
});

test("it decodes random events as the Rust codec does", () => {
  const checks = judge("parity", "--strict", "--random", "2000", "--seed", "1", ...ADAPTER).filter(({ id }) => id.endsWith(":decode"));
  assert.equal(checks.length, 2000);
  assert.deepEqual(checks.filter((check) => check.outcome !== "identical"), []);
});

test("it gives the verdicts and the values of the Rust codec for changed messages", (t) => {
  const lines = ["encode", "decode"].flatMap((name) => readFileSync(`${ROOT}corpus/${name}.jsonl`, "utf8").trim().split("\n"));
  const messages = lines.map((line) => Buffer.from(JSON.parse(line).hex, "hex")).filter((message) => message.length < 2000);
  const mutate = mutator(Number(process.env.SEED ?? 1));
  const verdicts = { event: 0, unknown: 0, malformed: 0 };
  const cases = Array.from({ length: Number(process.env.CASES ?? 10_000) }, (_, index) => {
    let message = messages[index % messages.length];
    for (let changes = 0; changes <= index % 3; changes++) message = mutate(message);
    let event;
    let verdict = "malformed";
    try {
      event = decodeEvent(message, { onWarning() {} });
      verdict = event ? "event" : "unknown";
    } catch (error) {
      assert(error instanceof DecodeError, `${message.toString("hex")}: ${error}`);
    }
    verdicts[verdict]++;
    return JSON.stringify({ name: `changed/${index}`, hex: message.toString("hex"), allowed: [verdict], decoded: JSON.stringify(event) });
  });
  assert(verdicts.event > cases.length / 5 && verdicts.malformed > cases.length / 5 && verdicts.unknown, JSON.stringify(verdicts));

  // With no adapter, `parity` holds the Rust codec to these cases.
  const folder = mkdtempSync(`${tmpdir()}/agui-wire-`);
  t.after(() => rmSync(folder, { recursive: true }));
  writeFileSync(`${folder}/changed.jsonl`, cases.join("\n"));
  assert.equal(judge("parity", "--corpus", `${folder}/changed.jsonl`).length, cases.length);
});
