// npm run bench -- [GROUP…]. It needs root. The method is in docs/internals/speed.md.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { cli } from "../e2e/bed.js";
import { install, many, peers, unchanged } from "./bare-hosts.js";
import { medians, row, rows } from "./measure.js";
import { addons, cold, docker, idle, load, sandbox, upgrade } from "./two-nodes.js";

// Either can slow every start of Node, and so flatter a ratio to bare `node`.
delete process.env.NODE_EXTRA_CA_CERTS;
delete process.env.NODE_OPTIONS;

async function help(): Promise<void> {
  const node =
    (...args: string[]) =>
    async () =>
      execFileSync(process.execPath, args);
  const [own, bare] = (await medians(31, node(cli, "--help"), node("-e", ""))).map((one) => one.seconds);
  row(
    "`kubebed --help`",
    `${Math.round(own * 1000)} ms`,
    `bare \`node\`: ${Math.round(bare * 1000)} ms`,
    `${(own / bare).toFixed(2)} times as long`,
    "at most 2",
    own / bare <= 2,
  );
}

const targets = { sandbox, load, docker, install, unchanged, many, help };
const extras = { idle, addons, upgrade, cold, peers };
const groups = { ...targets, ...extras };
const sets = { targets: Object.keys(targets), extras: Object.keys(extras) };

const words = process.argv.length > 2 ? process.argv.slice(2) : ["targets"];
const asked = words.flatMap((word) => sets[word] ?? word);
const unknown = asked.find((name) => !(name in groups));
if (unknown) {
  console.error(`There is no group ${unknown}. Choose from: ${Object.keys({ ...sets, ...groups }).join(", ")}.`);
  process.exit(2);
}

for (const [name, group] of Object.entries(groups).filter(([name]) => asked.includes(name)))
  await group().catch((error) => {
    console.error(`The group ${name} failed: ${error.stack}`);
    process.exitCode = 1;
  });

console.log(`${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}\n`);
console.log(
  ["| Job | kubebed | Beside | Ratio | Target | Met |", "| --- | --- | --- | --- | --- | --- |", ...rows].join("\n"),
);
