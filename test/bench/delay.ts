// `delay.ts MS FIRST_PORT ADDRESS…` relays a loopback port to each address's sshd, with MS of round-trip delay.
import { connect, createServer, type Socket } from "node:net";

const [roundTrip, firstPort, ...addresses] = process.argv.slice(2);
const oneWay = Number(roundTrip) / 2;

function relay(from: Socket, to: Socket): void {
  from.on("data", (chunk) => setTimeout(() => to.write(chunk), oneWay));
  from.on("close", () => setTimeout(() => to.destroy(), oneWay));
  from.on("error", () => {});
}

for (const [i, host] of addresses.entries()) {
  createServer({ noDelay: true }, (client) => {
    // Loopback completes TCP's handshake at once, so its round trip is paid here.
    setTimeout(() => {
      const server = connect({ host, port: 22, noDelay: true });
      relay(client, server);
      relay(server, client);
    }, oneWay * 2);
  }).listen(Number(firstPort) + i, "127.0.0.1");
}
console.log("listening");
