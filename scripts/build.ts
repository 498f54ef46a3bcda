// Bundles the CLI and the API into dist/program.cjs, and writes the small files that start it.
import { execSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmod, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { type BuildOptions, build, type OnResolveArgs, type Plugin } from "esbuild";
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
  // It has no CommonJS build.
  "listr2",
];

const { dependencies } = JSON.parse(await readFile("package.json", "utf8"));
const common = {
  bundle: true,
  // Node reads every byte at each start. The names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  format: "cjs",
  define: { "import.meta.url": "__filename" },
  platform: "node",
  target: "node20",
  metafile: true,
  logLevel: "warning",
} as const satisfies BuildOptions;

/** Gives these imports nothing. */
const leaveOut = (isUnused: (found: OnResolveArgs) => boolean): Plugin => ({
  name: "leave-out",
  setup(build) {
    build.onResolve({ filter: /./ }, (found) => (isUnused(found) ? { path: found.path, namespace: "none" } : null));
    build.onLoad({ filter: /./, namespace: "none" }, () => ({ contents: "module.exports = () => {}" }));
  },
});

// A module runs when it is first imported, so a command pays only for what it uses.
const { metafile } = await build({
  ...common,
  stdin: {
    contents: `exports.cli = () => require("./src/cli/main.ts");
      exports.relay = () => require("./src/cli/relay.ts");
      exports.api = () => require("./src/index.ts");`,
    resolveDir: ".",
  },
  outfile: "dist/program.cjs",
  // A script that is run from its bytecode has no import().
  supported: { "dynamic-import": false },
  // ssh2 works without its optional native parts.
  external: [...Object.keys(dependencies).filter((name) => !bundled.includes(name)), "*.node"],
  plugins: [leaveOut(({ path }) => ["cpu-features", "./http-agents.js"].includes(path))],
});
await build({
  ...common,
  entryPoints: ["src/cli/help.ts"],
  outfile: "dist/help.cjs",
  plugins: [leaveOut(({ kind, path }) => kind === "dynamic-import" || path === "node:child_process")],
});
const { commands } = await import("../src/cli/commands.js");
const digest = createHash("sha256").update(await readFile("dist/program.cjs"));
await build({
  ...common,
  entryPoints: ["src/cli/start.ts"],
  outfile: "dist/kubebed.cjs",
  external: ["*.cjs"],
  define: {
    built: JSON.stringify({ digest: digest.digest("hex").slice(0, 16), commands: commands.map(({ name }) => name) }),
  },
});
const program = 'createRequire(import.meta.url)("./program.cjs")';
const entry = (name: string, text: string) =>
  writeFile(`dist/${name}.js`, `import { createRequire } from "node:module";\n${text};\n`);
await entry("relay", `${program}.relay()`);
await entry("index", `export const { ${Object.keys(await import("../src/index.js")).join(", ")} } = ${program}.api()`);

const folders = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
);
const notices = [...folders].sort().map(async (folder) => {
  const files = (await readdir(folder)).filter((name) => /^licen[cs]e/i.test(name));
  const texts = await Promise.all(files.map((name) => readFile(`${folder}/${name}`, "utf8")));
  return `${folder.replace(/.*node_modules\//, "")}\n\n${texts.join("\n")}\n`;
});
await writeFile("dist/THIRD-PARTY-LICENSES.txt", (await Promise.all(notices)).join("\n"));
await chmod("dist/kubebed.cjs", 0o755);
await writeFile("dist/schema.json", schemaJson());
execSync("npx tsc --declaration --emitDeclarationOnly --noCheck --outDir dist/types", { stdio: "inherit" });
