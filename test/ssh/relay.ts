import { once } from "node:events";
import { connect, createServer } from "node:net";

/** A loopback relay in front of a port, which can drop new connections, cut open ones or go silent. */
export async function startRelay(to, { port = 0, drop = 0, host = "127.0.0.1" } = {}) {
  const sockets = [];
  let connections = 0;
  let budget = Number.POSITIVE_INFINITY;
  let whenSpent = () => {};
  const silence = () => {
    for (const socket of sockets) socket.unpipe().pause();
  };
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  const server = createServer({ noDelay: true }, (near) => {
    if (++connections <= drop) return near.destroy();
    const far = connect({ port: to, host: "127.0.0.1", noDelay: true });
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
    near.on("data", (chunk) => {
      budget -= chunk.length;
      if (budget < 0) setImmediate(whenSpent);
    });
  }).listen(port, host);
  await once(server, "listening");
  return {
    port: server.address().port,
    connections: () => connections,
    cut,
    cutAfter(bytes) {
      [budget, whenSpent] = [bytes, cut];
    },
    silenceAfter(bytes) {
      [budget, whenSpent] = [bytes, silence];
    },
    silence,
    stop() {
      cut();
      server.close();
    },
  };
}
