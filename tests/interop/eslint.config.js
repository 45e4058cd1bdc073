import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig({ ignores: [".venv"] }, js.configs.recommended, typescript.configs.strict);
