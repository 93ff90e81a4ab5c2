// For this folder and examples/chat, so ESLint runs in the repository's root.
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/dist/", "**/.venv/"] },
  js.configs.recommended,
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["js/test/chat.test.mjs"], languageOptions: { globals: globals.browser } },
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
];
