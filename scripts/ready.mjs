// Makes a fresh clone ready to run: installs the dependencies when the lock file is newer than they are, then builds.
import { execSync } from "node:child_process";
import { statSync } from "node:fs";

const changed = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

// `npm ci` builds too, through the prepare script.
const stale = changed("node_modules/.package-lock.json") < changed("package-lock.json");
execSync(stale ? "npm ci --include=dev" : "npm run -s build", { stdio: ["ignore", process.stderr, process.stderr] });
