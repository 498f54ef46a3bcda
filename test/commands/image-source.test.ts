import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { archiveFor } from "../../src/run/image-source.js";
import { scratchFolders } from "../cli/process.js";
import { dockerArchive } from "./archives.js";

const scratch = scratchFolders();
afterEach(() => vi.unstubAllEnvs());

/** Puts stand-ins for Docker and Podman alone on the PATH. Each holds the one image that `engines` gives it. */
function find(source, engines) {
  const cwd = scratch();
  mkdirSync(join(cwd, "app"));
  for (const [engine, image] of Object.entries(engines)) {
    dockerArchive(join(cwd, `${engine}.tar`), [`${engine}.test/${image}`]);
    const script = `#!/bin/sh
for last; do :; done
[ "$last" = ${image} ] || { echo "No such image: $last" >&2; exit 1; }
[ "$1" != save ] || /bin/cp "$0.tar" "$3"`;
    writeFileSync(join(cwd, engine), script, { mode: 0o755 });
  }
  vi.stubEnv("PATH", cwd);
  vi.stubEnv("XDG_CACHE_HOME", cwd);
  return archiveFor({ options: {}, emit() {} }, source, cwd);
}

test.each([
  ["app:1", { docker: "app:1", podman: "app:1" }, "docker.test/app:1"],
  ["app:1", { docker: "other:1", podman: "app:1" }, "podman.test/app:1"],
  ["app", { podman: "app:latest" }, "podman.test/app:latest"],
])("%s is saved from the first of %j that has it", async (source, engines, name) => {
  expect((await find(source, engines)).images).toMatchObject([{ name }]);
});

test.each([
  ["app:2", "docker: No such image: app:2; podman: it is not installed"],
  ["app", "the folder of that name is no OCI layout"],
  ["missing.tar", "does not exist"],
  ["./app", "is neither a regular file nor an OCI folder"],
])("%s is not found", async (source, cause) => {
  const problems = [{ cause: expect.stringContaining(cause) }];
  await expect(find(source, { docker: "app:1" })).rejects.toMatchObject({ kind: "input", problems });
});
