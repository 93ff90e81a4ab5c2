// Writes dist/: the package and its codec, as ES modules and as CommonJS, each with its declarations.
import { execFileSync } from "node:child_process";
import { readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });

for (const [format, extension] of /** @type {const} */ ([["esm", ".js"], ["cjs", ".cjs"]])) {
  // The package imports the codec's file, so that a program which uses both has one `DecodeError`.
  const codec = { path: `./codec/index${extension}`, external: true };
  await build({
    entryPoints: ["src/index.ts", "src/codec/index.ts"],
    bundle: true,
    packages: "external",
    target: "es2022",
    format,
    outdir: "dist",
    outExtension: { ".js": extension },
    plugins: [{ name: "codec", setup: (it) => it.onResolve({ filter: /^\.\/codec\/index\.js$/ }, () => codec) }],
  });
}

execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "src"], { stdio: "inherit" });
for (const name of readdirSync("dist", { recursive: true, encoding: "utf8" }).filter((it) => it.endsWith(".d.ts"))) {
  const declarations = readFileSync(`dist/${name}`, "utf8").replace(/(from "\.[^"]*)\.js"/g, '$1.cjs"');
  writeFileSync(`dist/${name.replace(/ts$/, "cts")}`, declarations);
}
