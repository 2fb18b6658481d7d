import js from "@eslint/js";
import prettier from "eslint-config-prettier";
import vue from "eslint-plugin-vue";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["test-results"] },
  js.configs.recommended,
  ts.configs.recommended,
  vue.configs["flat/recommended"],
  prettier,
  {
    files: ["**/*.vue"],
    languageOptions: { parserOptions: { parser: ts.parser } },
    // vue-tsc checks globals, and an omitted optional prop is intentionally undefined.
    rules: {
      "no-undef": "off",
      "vue/no-v-html": "error",
      "vue/require-prop-types": "off",
      "vue/require-default-prop": "off",
    },
  },
  {
    // Users copy this directory into their own apps, so it must be self-contained.
    files: ["src/client/**"],
    rules: { "no-restricted-imports": ["error", { patterns: ["vue", "../*"] }] },
  },
);
