// The package as `npm pack` gives it, unpacked outside the repository beside its dependencies.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { ROOT, finished, gateway, serve, started, text, until } from "./support.mjs";

const folder = mkdtempSync(`${tmpdir()}/agui-wire-`);
const exec = async (cwd, command, ...parameters) => (await promisify(execFile)(command, parameters, { cwd })).stdout.trim();
let archive;

before(async () => {
  // The other tests are reading dist/, so it must not be built again.
  archive = await exec(`${ROOT}js`, "npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", folder);
});
after(() => rmSync(folder, { recursive: true }));

async function application(from, ...packages) {
  const root = mkdtempSync(`${folder}/app-`);
  mkdirSync(`${root}/node_modules/agui-wire`, { recursive: true });
  await exec(`${root}/node_modules/agui-wire`, "tar", "--strip-components=1", "-xzf", `${folder}/${archive}`);
  for (const name of ["@ag-ui", "rxjs", ...packages]) symlinkSync(`${ROOT}${from}/node_modules/${name}`, `${root}/node_modules/${name}`);
  return root;
}

test("it runs in Node by import and by require, with types for both", async (t) => {
  const root = await application("js");
  const { url } = await serve(t, (call) => call.end(started(call.input), ...text("m", "Hei"), finished(call.input)));
  const use = `const agent = new wire.ResumableAgent({ url: "${url}" });
    agent.runAgent().then(() => console.log(agent.messages[0].content, agent instanceof client.HttpAgent, wire.DecodeError === codec.DecodeError, ...Object.keys(wire).filter((name) => !(name in codec)).sort()));`;
  const imports = 'import * as wire from "agui-wire"; import * as codec from "agui-wire/codec"; import * as client from "@ag-ui/client";';
  writeFileSync(`${root}/main.mjs`, imports + use);
  writeFileSync(`${root}/main.cjs`, 'const wire = require("agui-wire"), codec = require("agui-wire/codec"), client = require("@ag-ui/client");' + use);
  for (const main of ["main.mjs", "main.cjs"]) {
    assert.equal(await exec(root, process.execPath, main), "Hei true true AlreadyAnsweredError ResumableAgent");
  }

  const typed = `${imports} export const agent: client.HttpAgent = new wire.ResumableAgent({ url: "/", idleTimeout: 1 }).clone();
    // @ts-expect-error
    new wire.ResumableAgent({ url: "/", idleTimeout: "1" });
    export const type: string | undefined = wire.decodeEvent(new Uint8Array())?.type;
    // @ts-expect-error
    codec.decodeEvent(new Uint8Array(), { maxDepth: "1" });`;
  for (const name of ["typed.mts", "typed.cts"]) writeFileSync(`${root}/${name}`, typed);
  const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "node16"];
  await exec(root, `${ROOT}js/node_modules/.bin/tsc`, ...options, "typed.mts", "typed.cts");
});

test("it adds at most 12 KB to a gzipped bundle", async (t) => {
  const resolveDir = await application("js");
  const size = async (contents) => {
    const { outputFiles } = await build({ stdin: { contents, resolveDir }, bundle: true, minify: true, format: "esm", write: false });
    return gzipSync(outputFiles[0].contents).length;
  };
  const added = (await size('export * from "agui-wire"')) - (await size('export { HttpAgent } from "@ag-ui/client"'));
  t.diagnostic(`${added} bytes, and the codec alone has ${await size('export * from "agui-wire/codec"')}`);
  assert(added > 0 && added <= 12_000, `${added} bytes`);
});

test("the codec needs no other package", async () => {
  const root = await application("js");
  for (const name of ["@ag-ui", "rxjs"]) rmSync(`${root}/node_modules/${name}`);
  const use = 'require("agui-wire/codec").decodeEvent(Buffer.from("1a070a02080212016d", "hex")).type';
  assert.equal(await exec(root, process.execPath, "--print", use), "TEXT_MESSAGE_END");
});

for (const role of ["page", "runtime"]) {
  test(`it is the agent of CopilotKit's ${role}`, async (t) => {
    const root = await application("interop/gateway/clients", "@copilotkit");
    symlinkSync(`${ROOT}js/test/copilotkit.mjs`, `${root}/main.mjs`);
    const upstream = await serve(t, (call) => {
      call.send(started(call.input), ...text(call.input.runId, "Hei"));
      if (call.input.messages.at(-1).content === "Hi") call.end(finished(call.input));
    });
    const url = await gateway(t, upstream.url, "--threads", "--single-user");
    const seen = await exec(root, "env", "COPILOTKIT_TELEMETRY_DISABLED=true", process.execPath, "--preserve-symlinks-main", "main.mjs", role, url);
    assert.deepEqual(JSON.parse(seen.split("\n").at(-1)), { restored: ["Hi", "Hei"], errors: [] });
    assert.equal(upstream.requests.length, 2);
    await until(() => upstream.requests[1].isClosed);
  });
}
