import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { NodeSSH } from "node-ssh";
import type { ClientChannel } from "ssh2";
import { KubebedError } from "../core/problem.js";
import type { Shell, SshTarget } from "../core/shell.js";
import { awaitLogin, loginCommand } from "./login.js";
import { RemoteShell } from "./shell.js";

export interface ConnectOptions {
  knownHostsFile: string;
  become?: boolean;
  configFile?: string;
  patienceSeconds?: number;
  askSecret?(prompt: string): Promise<string>;
  signal?: AbortSignal;
  onWait?(why: string): void;
}

export async function connect(target: SshTarget, o: ConnectOptions): Promise<Shell> {
  const { name, host, port = 22, user = "root" } = target;
  const identityFile = target.identityFiles?.[0] ?? "";
  const lost = (cause: string) =>
    new KubebedError("unreachable", { code: "ssh", what: `Cannot connect to ${name}.`, cause, next: `ssh -v ${host}` });
  try {
    const ssh = await new NodeSSH().connect({
      host,
      port,
      username: user,
      privateKey: readFileSync(identityFile, "utf8"),
    });
    const client = ssh.connection;
    if (!client) throw new Error("the connection closed.");
    client.on("error", () => {}).setNoDelay(true);
    const mark = `kubebed-${randomBytes(8).toString("hex")}`;
    const command = loginCommand(mark, o.become ?? true, target.becomePassword !== undefined);
    const channel = await new Promise<ClientChannel>((resolve, reject) =>
      client.exec(command, (error, opened) => (error ? reject(error) : resolve(opened))),
    );
    const login = await awaitLogin(channel, mark, target, target.becomePassword);
    const reached = { host, port, user, identityFile, jumped: false };
    return new RemoteShell({
      channel,
      mark,
      login,
      name,
      reached,
      silenceSeconds: 30,
      lost,
      hangUp: () => client.end(),
    });
  } catch (error) {
    throw lost((error as Error).message);
  }
}
