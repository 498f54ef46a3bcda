// Bundles the CLI and the API into dist/. Each dynamic import becomes a chunk, so a command loads only what it needs.
import { execSync } from "node:child_process";
import { chmod, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";
import { generate, schemaJson } from "./generate.js";

await generate();
await rm("dist", { recursive: true, force: true });
/** What a run with nothing to change loads. As hundreds of small files, they would take a quarter of its time. */
const bundled = [
  "yaml",
  "diff",
  "commander",
  "ipaddr.js",
  "smol-toml",
  "@decimalturn/toml-patch",
  "p-limit",
  "pbf",
  "shlex",
  "fastest-levenshtein",
  "ajv",
  "node-ssh",
  "ssh2",
];

const { dependencies } = JSON.parse(await readFile("package.json", "utf8"));
const { metafile } = await build({
  entryPoints: { kubebed: "src/cli/main.ts", index: "src/index.ts", relay: "src/cli/relay.ts" },
  outdir: "dist",
  bundle: true,
  splitting: true,
  // Node reads every byte at each start. The names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  format: "esm",
  platform: "node",
  target: "node20",
  // ssh2 works without its optional native parts.
  external: [...Object.keys(dependencies).filter((name) => !bundled.includes(name)), "cpu-features", "*.node"],
  // The CommonJS libraries among them expect these two.
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
  define: { __dirname: "import.meta.dirname" },
  metafile: true,
  logLevel: "warning",
});

const folders = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
);
const notices = [...folders].sort().map(async (folder) => {
  const files = (await readdir(folder)).filter((name) => /^licen[cs]e/i.test(name));
  const texts = await Promise.all(files.map((name) => readFile(`${folder}/${name}`, "utf8")));
  return `${folder.replace(/.*node_modules\//, "")}\n\n${texts.join("\n")}\n`;
});
await writeFile("dist/THIRD-PARTY-LICENSES.txt", (await Promise.all(notices)).join("\n"));
await chmod("dist/kubebed.js", 0o755);
await writeFile("dist/schema.json", schemaJson());
execSync("npx tsc --declaration --emitDeclarationOnly --noCheck --outDir dist/types", { stdio: "inherit" });
