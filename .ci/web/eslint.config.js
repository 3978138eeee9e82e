import js from "@eslint/js";
import globals from "globals";

export default [
  // The TypeScript has a linter of its own, and xterm.js is a copy.
  { ignores: ["bin/", "build/", "dist/", "sdk/typescript/", "examples/coding-agent/", "**/web/xterm/"] },
  js.configs.recommended,
  // The browser's scenarios hand functions to the page.
  { files: ["services/**", "test/interop/browser/**"], languageOptions: { globals: globals.browser } },
  { files: ["test/**"], languageOptions: { globals: globals.node } },
];
