// Writes dist/: the package as an ES module and as CommonJS, each with its declarations.
import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { buildSync } from "esbuild";

/** @type {import("esbuild").BuildOptions} */
const options = { entryPoints: ["src/index.ts"], bundle: true, packages: "external", target: "es2022" };
buildSync({ ...options, format: "esm", outfile: "dist/index.js" });
buildSync({ ...options, format: "cjs", outfile: "dist/index.cjs" });

// Only the declarations of index.ts are published, so they must not name the other modules.
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "src"], { stdio: "inherit" });
copyFileSync("dist/index.d.ts", "dist/index.d.cts");
