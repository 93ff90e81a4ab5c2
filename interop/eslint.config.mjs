import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv/"] },
  js.configs.recommended,
  {
    files: ["**/*.mjs"],
    languageOptions: { globals: globals.nodeBuiltin },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
];
