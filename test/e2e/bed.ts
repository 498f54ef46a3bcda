// A sandbox for one test file, driven through the built CLI as a user would drive it.
import { spawn } from "node:child_process";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { quote } from "../../src/core/script.js";
import { sandboxHub } from "../../src/providers/sandbox/index.js";
import { loadProject } from "../../src/run/project.js";
import { artifacts, on } from "./sandbox-tools.js";

export const cli = fileURLToPath(new URL("../../dist/kubebed.cjs", import.meta.url));

/** `npm run test:full` adds the slow cases. */
export const full = !!process.env.KUBEBED_TEST_FULL;

export const busybox =
  artifacts === "packages" ? "registry.k8s.io/kubebed/busybox:1" : "docker.io/library/busybox:1.36";

export function start(cwd, args, program = [process.execPath, cli]) {
  const child = spawn(program[0], [...program.slice(1), ...args], {
    cwd,
    stdio: ["ignore", "pipe", "pipe"],
    timeout: 900_000,
  });
  const text = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (chunk) => (text[name] += chunk));
  const ended = new Promise<{ code; stdout: string; stderr: string }>((resolve) =>
    child.on("close", (code) => resolve({ code, ...text })),
  );
  /** Resolves with true when the output first satisfies `test`, and with false when the command ends before that. */
  const sees = (test) =>
    new Promise((resolve) => {
      const look = () => test(text.stdout + text.stderr) && resolve(true);
      for (const name of ["stdout", "stderr"]) child[name].on("data", look);
      look();
      ended.then(() => resolve(false));
    });
  /** For a run with -v. Steps that had nothing to do are passed over. */
  const reaches = async (pattern) => {
    if (!(await sees((all) => pattern.test(all.replace(/^.*: (ok|pending|depends|skipped) \(.*/gm, "")))))
      throw new Error(`kubebed ${args.join(" ")} ended before ${pattern}:\n${text.stdout}${text.stderr}`);
  };
  return { child, ended, sees, reaches };
}

export const stepsWith = (outcome, status) =>
  Object.entries<{ steps }>(outcome.hosts).flatMap(([host, { steps }]) =>
    steps.filter((step) => step.status === status).map(({ id }) => `${host} ${id}`),
  );

/** What a run changed, apart from proving the cluster. */
export const repairs = (outcome) => stepsWith(outcome, "changed").filter((step) => !step.includes(" proof."));

export const errors = (outcome) => outcome.problems.filter(({ severity }) => severity === "error");

/** Hosts whose names start with `cp` are control planes. `hosts` maps each name to its own variables. They start bare. */
export class Bed {
  readonly dir = realpathSync(mkdtempSync(join(tmpdir(), "kubebed-e2e-")));
  readonly state = join(this.dir, ".kubebed", "kubebed");
  inventory = "inventory.json";
  private project;

  constructor(
    public hosts: Record<string, Record<string, unknown>>,
    public vars: Record<string, unknown> = {},
  ) {
    this.save();
  }

  write(name, hosts, vars) {
    const group = (wanted) => ({
      hosts: Object.fromEntries(Object.entries(hosts).filter(([host]) => host.startsWith("cp") === wanted)),
    });
    writeFileSync(
      join(this.dir, name),
      JSON.stringify({ all: { vars, children: { controlplane: group(true), workers: group(false) } } }, undefined, 1),
    );
  }

  /** Call it after changing `hosts` or `vars`. */
  save() {
    this.write("inventory.json", this.hosts, { provider: "sandbox", artifacts, machine_cache: false, ...this.vars });
    this.project = undefined;
  }

  private context() {
    this.project ??= loadProject({ cwd: this.dir, inventory: ["inventory.json"] }, () => {});
    return this.project;
  }

  /** Starts the machines, and provisions nothing. */
  async boot() {
    return (await this.context()).provider.up(Object.keys(this.hosts));
  }

  /** Writes an inventory that reaches the same machines with `provider: ssh`. */
  async asExistingHosts(name, hostVars = {}) {
    const { machines, sources = {}, versions = {} } = await this.boot();
    const hosts = machines.map(({ name, ssh }) => [
      name,
      {
        ...this.hosts[name],
        ansible_host: ssh.host,
        ansible_port: ssh.port,
        ansible_user: ssh.user,
        ansible_ssh_private_key_file: ssh.identityFiles[0],
        ...hostVars[name],
      },
    ]);
    this.write(name, Object.fromEntries(hosts), {
      kubernetes_download_url: sources.kubernetesUrl,
      github_download_url: sources.githubUrl,
      registry_mirrors: sources.registryMirrors,
      kubernetes_version: versions.kubernetes,
      containerd_version: versions.containerd,
      runc_version: versions.runc,
      cni_plugins_version: versions.cniPlugins,
      // What the sandbox's own inventory has by default.
      ssh_user_access: true,
      ...this.vars,
    });
  }

  start(...args) {
    return start(this.dir, [...(args.includes("-i") ? [] : ["-i", this.inventory]), ...args]);
  }

  run(...args) {
    return this.start(...args).ended;
  }

  async json(...args) {
    const { code, stdout, stderr } = await this.run("--json", ...args);
    if (!stdout.trim()) throw new Error(`kubebed ${args.join(" ")} printed no JSON: ${stderr}`);
    return { ...JSON.parse(stdout), code };
  }

  /** As `json`, for a command that must succeed. */
  async must(...args) {
    const outcome = await this.json(...args);
    if (outcome.code !== 0)
      throw new Error(
        `kubebed ${args.join(" ")} exited with ${outcome.code}: ${JSON.stringify(errors(outcome), undefined, 1)}`,
      );
    return outcome;
  }

  async asUser(host, command) {
    const { machines } = await (await this.context()).provider.find();
    return on(
      machines.find(({ name }) => name === host),
      command,
    );
  }

  on(host, script) {
    return this.asUser(host, `sudo bash -ec ${quote(script)}`);
  }

  onAll(script) {
    return Promise.all(Object.keys(this.hosts).map((host) => this.on(host, script)));
  }

  kubectl(words, host = "cp1") {
    return this.asUser(host, `kubectl ${words}`);
  }

  async cutPower(host) {
    await (await this.context()).provider.power.cut(host);
  }

  async hub() {
    return sandboxHub(await this.context());
  }

  /** A check that owes nothing to kubebed's own proof: a real pod on each node resolves a name and calls a Service. */
  async mustWork(via = "cp1", nodes = Object.keys(this.hosts)) {
    const id = Math.random().toString(36).slice(2, 8);
    const script =
      "until nslookup kubernetes.default.svc.cluster.local && nc -w 2 kubernetes.default 443 </dev/null; do sleep 0.5; done";
    const items = nodes.map((nodeName) => ({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: `check-${id}-${nodeName}`, labels: { check: id } },
      spec: {
        nodeName,
        restartPolicy: "Never",
        containers: [{ name: "check", image: busybox, command: ["sh", "-c", script] }],
      },
    }));
    await this.asUser(
      via,
      `echo ${quote(JSON.stringify({ apiVersion: "v1", kind: "List", items }))} | kubectl create -f - &&
      kubectl wait pod -l check=${id} --for=jsonpath={.status.phase}=Succeeded --timeout=100s && kubectl delete pod -l check=${id} --wait=false`,
    );
  }

  async destroy() {
    if (process.env.KUBEBED_TEST_KEEP) return console.log(`Kept the sandbox in ${this.dir}`);
    await (await this.context()).provider.destroy();
    rmSync(this.dir, { recursive: true, force: true });
  }
}
