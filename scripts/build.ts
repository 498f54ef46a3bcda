// Bundles the CLI and the API into dist/. Each dynamic import becomes a chunk, so a command loads only what it needs.
import { chmod, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";
import { $ } from "zx";
import { generate, schemaJson } from "./generate.js";

await generate();
await rm("dist", { recursive: true, force: true });
await build({
  entryPoints: { kubebed: "src/cli/main.ts", index: "src/index.ts" },
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  packages: "external",
  logLevel: "warning",
});
await chmod("dist/kubebed.js", 0o755);
await writeFile("dist/schema.json", schemaJson());
await $({ preferLocal: true, stdio: "inherit" })`tsc --declaration --emitDeclarationOnly --noCheck --outDir dist/types`;
