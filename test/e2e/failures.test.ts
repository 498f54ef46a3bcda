// Each failure is named with its cause, and what can be known beforehand changes no host.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Bed, errors, full } from "./bed.js";
import { artifacts } from "./sandbox-tools.js";

const bed = new Bed({ cp1: {}, w1: {} }, { containerd_source: "distro" });
beforeAll(() => bed.asExistingHosts("ssh.json"));
afterAll(() => bed.destroy());

describe("a host that cannot be entered", () => {
  test.each([
    ["a wrong key", { ansible_ssh_private_key_file: "wrong" }, /rejected.*wrong/],
    ["a closed port", { ansible_port: 1 }, /refused|closed|listen/],
  ])("%s gives three lines and no stack", async (_, variables, cause) => {
    if (!existsSync(join(bed.dir, "wrong")))
      execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(bed.dir, "wrong")]);
    await bed.asExistingHosts("broken.json", { w1: variables });
    const { code, stderr } = await bed.run("up", "-i", "broken.json", "--timeout", "1");
    expect(code).toBe(4);
    expect(stderr.slice(stderr.indexOf("Cannot connect to w1")).trim().split("\n")).toEqual([
      expect.any(String),
      expect.stringMatching(cause),
      expect.stringContaining("Next:"),
    ]);
  });
});

describe("stops before any change", () => {
  const listen =
    "systemd-run -q --unit squatter python3 -m http.server 6443; until : </dev/tcp/127.0.0.1/6443; do sleep 0.1; done 2>/dev/null";
  test.each([
    ["a taken port", "cp1", listen, "systemctl stop squatter", /port-in-use.*6443.*python/],
    [
      "a full disk",
      "w1",
      "mount -t tmpfs -o size=32m tmpfs /var/lib/containerd",
      "umount /var/lib/containerd",
      /disk-full.*\/var\/lib\/containerd.*32 MB.*500 MB/,
    ],
    [
      "a network inside the pod range",
      "w1",
      "ip address add 10.244.0.50/16 dev eth0",
      "ip address delete 10.244.0.50/16 dev eth0",
      /range-overlap.*10\.244\.0\.0\/16.*eth0.*10\.244\.0\.50/,
    ],
    [
      "an old etcd folder",
      "cp1",
      "mkdir -p /var/lib/etcd/member",
      "rmdir /var/lib/etcd/member",
      /foreign-cluster.*\/var\/lib\/etcd\/member.*--fresh/,
    ],
    [
      "an unknown distribution",
      "w1",
      "sed -i.bak --follow-symlinks 's/^ID=.*/ID=gentoo/; s/^PRETTY_NAME=.*/PRETTY_NAME=Gentoo/' /etc/os-release",
      "mv /usr/lib/os-release.bak /usr/lib/os-release",
      /unsupported-host.*Gentoo/,
    ],
    [
      "a containerd config that is no TOML",
      "w1",
      "mkdir /etc/containerd; printf 'version = 2\\n[oops\\n' >/etc/containerd/config.toml",
      "rm -r /etc/containerd",
      /config\.toml:2/,
    ],
    [
      "a firewall",
      "cp1",
      "apt-get -qq update; apt-get -qq install -y ufw; ufw allow 22/tcp; ufw --force enable",
      "ufw disable",
      /port-unreachable.*w1.*6443.*cp1.*ufw allow from/,
    ],
  ])("%s", async (_, host, spoil, mend, problem) => {
    await bed.on(host, spoil);
    const outcome = await bed.json("up");
    await bed.on(host, mend);
    expect(errors(outcome).map(({ code, what, cause, next }) => `${code} ${what} ${cause} ${next}`)).toEqual([
      expect.stringMatching(problem),
    ]);
    expect(outcome).toMatchObject({ code: 3, changed: 0 });
    expect(await bed.onAll("ls /usr/local/bin; ls -d /etc/kubebed 2>/dev/null || true")).toEqual(["", ""]);
  });

  test("two clones, naming both", async () => {
    const own = await bed.on("w1", "cat /etc/machine-id");
    await bed.on("w1", `echo ${await bed.on("cp1", "cat /etc/machine-id")} >/etc/machine-id`);
    const outcome = await bed.json("up");
    await bed.on("w1", `echo ${own} >/etc/machine-id`);
    expect(outcome).toMatchObject({
      code: 3,
      problems: [{ code: "duplicate-identity", what: expect.stringMatching(/cp1 and w1.*machine-id/) }],
    });
  });
});

describe("fails fast, with the cause", () => {
  test("a cut-off download is named and not installed", async () => {
    const folder = "/srv/release/v1.34.3/bin/linux/amd64";
    await bed.on(
      "cp1",
      `mkdir -p ${folder}; cd ${folder}; for name in kubeadm kubelet kubectl; do echo whole | sha256sum | cut -c 1-64 >$name.sha256; echo who >$name; done
      systemd-run -q --unit files python3 -m http.server -b 127.0.0.1 -d /srv 8000; until : </dev/tcp/127.0.0.1/8000; do sleep 0.1; done 2>/dev/null`,
    );
    const { code, stderr } = await bed.run(
      "up",
      "-i",
      "ssh.json",
      "--limit",
      "cp1",
      "-e",
      "kubernetes_download_url=http://127.0.0.1:8000",
      "--junit",
      "junit.xml",
    );
    expect({ code, stderr }).toEqual({
      code: 1,
      stderr: expect.stringMatching(/checksum of kubeadm is wrong on cp1.*\n.*Cause: .*kubeadm has SHA-256/),
    });
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(await bed.on("cp1", "ls -A /usr/local/bin")).toBe("");
    expect(readFileSync(join(bed.dir, "junit.xml"), "utf8")).toMatch(/<failure[^>]*checksum/);
  });

  // With a limit this short, only the watch can be what names the cause.
  const failure = async (variables) => {
    const outcome = await bed.json("up", "--fresh", "--yes", "--timeout", "100", "-e", JSON.stringify(variables));
    expect(outcome.code).toBe(1);
    expect(existsSync(join(outcome.outputs.logs, "cp1"))).toBe(true);
    return errors(outcome)[0];
  };

  test.runIf(artifacts === "packages")("an image that the registry lacks", async () => {
    expect(await failure({ image_repository: "registry.k8s.io/nowhere" })).toMatchObject({
      code: "image-pull",
      what: expect.stringContaining("nowhere/"),
      cause: expect.stringContaining("failed to resolve reference"),
    });
  });

  test("a control-plane pod that crashes on a flag", async () => {
    const patch = [{ op: "add", path: "/spec/containers/0/command/-", value: "--no-such-flag" }];
    expect((await failure({ kubeadm_patches: [{ target: "kube-apiserver", type: "json", patch }] })).cause).toContain(
      "unknown flag: --no-such-flag",
    );
  });

  test.runIf(full)("an API server that dies of what no flag tells", async () => {
    expect(await failure({ feature_gates: { MutatingAdmissionPolicy: true } })).toMatchObject({
      code: "control-plane-crash",
      what: expect.stringContaining("kube-apiserver"),
    });
  });

  test.runIf(full)("the next plain up recovers from the init that failed", async () => {
    await bed.must("up", "--limit", "cp1");
  });

  test.runIf(full)("a worker whose calls to the API are refused", async () => {
    await bed.on("cp1", "iptables -I INPUT -s 10.213.0.11 -p tcp --dport 6443 -j REJECT");
    const outcome = await bed.json("up", "--timeout", "100");
    await bed.on("cp1", "iptables -D INPUT 1");
    expect(errors(outcome)).toMatchObject([
      { host: "w1", what: expect.stringContaining("API"), code: expect.not.stringMatching(/timeout/) },
    ]);
  });

  test.runIf(full)("a patch of CoreDNS that only the API server rejects, which the next up gets over", async () => {
    const containers = [{ name: "coredns", readinessProbe: { periodSeconds: -5 } }];
    const patch = { target: "corednsdeployment", patch: { spec: { template: { spec: { containers } } } } };
    const patched = ["-e", JSON.stringify({ kubeadm_patches: [patch] })];
    expect(errors(await bed.json("up", "--fresh", "--yes", ...patched))).toMatchObject([
      { code: "kubeadm-config", cause: expect.stringContaining("periodSeconds") },
    ]);
    await bed.must("up");
  });
});
