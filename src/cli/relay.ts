import { serveRelay } from "../run/relay/background.js";

const [stateDir = "", socket = ""] = process.argv.slice(2);
void serveRelay(stateDir, socket);
