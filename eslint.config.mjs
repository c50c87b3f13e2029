import js from "@eslint/js";

export default [
  { ignores: ["**/target/"] },
  js.configs.recommended,
  // TypeScript finds undefined names, and knows which files share a scope.
  { rules: { "no-undef": "off" } },
  { files: ["**/*.js"], languageOptions: { sourceType: "script" } },
];
