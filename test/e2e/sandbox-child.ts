// A run in a process of its own, for tests that kill it or shut it into a network namespace.
//   sandbox-child.ts up|way-out STATE_DIR
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { sandboxProvider } from "../../src/providers/sandbox/index.js";
import { contextFor } from "../providers/sandbox/context.js";
import { artifacts, on } from "./sandbox-tools.js";

const [scenario, stateDir] = process.argv.slice(2);

if (scenario === "up") {
  const context = await contextFor(stateDir, ["cp1", "w1"], { artifacts });
  const emit = (event) => event.title?.startsWith("Booting") && console.log(event.state);
  await sandboxProvider({ ...context, emit }).up(["cp1", "w1"]);
} else {
  const server = createServer((request, response) => response.end(`mirror has ${request.url}`));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const variables = { artifacts: "upstream", kubernetes_download_url: url };
  const provider = sandboxProvider(await contextFor(stateDir, ["cp1", "w1"], variables));
  try {
    const { machines, sources, versions } = await provider.up(["cp1", "w1"]);
    const fetched = await Promise.all(machines.map((m) => on(m, `curl -fsSm 10 ${sources?.kubernetesUrl}/${m.name}`)));
    console.log(JSON.stringify({ fetched, githubUrl: sources?.githubUrl, versions }));
  } finally {
    await provider.destroy();
    server.close();
  }
}
