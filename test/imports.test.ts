import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";

const root = join(import.meta.dirname, "..");

/** Each part, and the other parts that it may import. */
const arrows = {
  core: [],
  local: ["core"],
  cluster: ["core"],
  steps: ["core", "cluster"],
  engine: ["core"],
  inventory: ["core", "local"],
  settings: ["core", "local"],
  ssh: ["core", "local"],
  report: ["core", "local"],
  providers: ["core", "local", "cluster"],
  doctor: ["core", "local", "cluster", "steps"],
  roles: ["index"],
  index: ["core", "cluster", "steps", "run"],
  run: "core local cluster steps engine inventory settings ssh providers doctor roles index".split(" "),
  cli: ["core", "local", "run", "report", "doctor"],
};

const confined = { "node-ssh": ["ssh"], ssh2: ["ssh"], listr2: ["report"], zx: ["providers", "run", "cli"] };

/** These parts touch no file, network or process, so they take only libraries that do not either. */
const pure = ["core", "cluster", "steps"];
const pureLibraries = ["diff", "yaml", "smol-toml", "@decimalturn/toml-patch", "ipaddr.js"];

const partOf = (path) => /^(?:src\/)?([^/.]+)/.exec(path)[1];

const files = ["src", "roles"].flatMap((folder) =>
  readdirSync(join(root, folder), { recursive: true })
    .filter((name) => name.endsWith(".ts"))
    .map((name) => join(folder, name)),
);

const imports = files.flatMap((file) => {
  const pattern = /(?:^(?:import|export)\b[^;"`=]*\bfrom |^import |\bimport\()"([^"]+)"/gm;
  return [...readFileSync(join(root, file), "utf8").matchAll(pattern)].map(([, name]) => {
    const inner = name.startsWith(".") ? partOf(relative(root, join(root, dirname(file), name))) : undefined;
    const library = /^(@[^/]+\/)?[^/]+/.exec(name)[0];
    return {
      text: `${file} imports ${name}`,
      name,
      library,
      from: partOf(file),
      to: name === "kubebed" ? "index" : inner,
    };
  });
});

const breaking = (rule) => imports.filter(rule).map(({ text }) => text);

test("every part has a row, and imports were found in it", () => {
  expect(new Set(files.map(partOf))).toEqual(new Set(Object.keys(arrows)));
  expect(new Set(imports.map(({ from }) => from))).toEqual(new Set(Object.keys(arrows)));
});

test.each(Object.entries(arrows))("%s imports only %j", (part, allowed) => {
  expect(breaking(({ from, to }) => from === part && to && to !== part && !allowed.includes(to))).toEqual([]);
});

test.each(Object.entries(confined))("%s is used only in %j", (name, parts) => {
  expect(breaking(({ from, library }) => library === name && !parts.includes(from))).toEqual([]);
});

test.each(pure)("%s uses no file, network or process module", (part) => {
  expect(breaking(({ from, to, library }) => from === part && !to && !pureLibraries.includes(library))).toEqual([]);
});

test("a built-in role has no powers that a user's role lacks", () => {
  expect(breaking(({ from, to, name }) => from === "roles" && to !== "roles" && name !== "kubebed")).toEqual([]);
});

test("every library is a dependency of the package", () => {
  const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  expect(breaking(({ to, name, library }) => !to && !isBuiltin(name) && !(library in dependencies))).toEqual([]);
});
