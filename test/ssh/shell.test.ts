import { createHash, randomBytes } from "node:crypto";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { sh } from "../../src/core/script.js";
import type { Shell } from "../../src/core/shell.js";
import { connect } from "../../src/ssh/connect.js";
import { startRelay } from "./relay.js";
import { noSshd, password, type Sshd, startSshd } from "./sshd.js";

describe.skipIf(noSshd)("a shell on a real sshd, with one session and a read-only /tmp", () => {
  let sshd: Sshd;
  let shell: Shell;
  const limit = { timeoutSeconds: 60 };
  const eventually = (check) => vi.waitFor(check, { timeout: 30_000 });
  const run = async (script) => (await shell.request([script]))[0];
  const running = async (word) => (await run(sh`cat /proc/[0-9]*/cmdline`)).stdout.includes(word);
  const another = async (target = {}, options = {}) => {
    const opened = await connect(sshd.target(target), sshd.options(options));
    onTestFinished(() => opened.close());
    return opened;
  };
  const relayed = async (target = {}, options = {}) => {
    const relay = await startRelay(sshd.port);
    onTestFinished(relay.stop);
    return { relay, other: await another({ ...target, port: relay.port }, options) };
  };
  /** Resolves once the job has printed a line. */
  const begin = (on, script, options = {}) =>
    new Promise((resolve) => {
      const ended = on.job(script, { ...limit, ...options, onLine: () => resolve({ ended }) }).catch((error) => error);
    });
  const lockIsFreed = async () => {
    await eventually(async () => expect(await shell.lease("next")).toEqual({ held: true }));
    await shell.release();
  };

  beforeAll(async () => {
    sshd = await startSshd();
    shell = await connect(sshd.target({ user: "noisy" }), sshd.options());
  });
  afterAll(async () => {
    await shell?.close();
    await sshd?.stop();
  });

  test("a request writes nothing to the host", async () => {
    expect((await run(sh`shopt -s nullglob; echo {/run,/var/tmp,/dev/shm}/kubebed*`)).stdout).toBe("\n");
  });

  test("each script of a request has its own code, streams and state", async () => {
    const results = await shell.request([
      sh`x=1; cd /etc; printf 'a\0b\n\n'; printf e >&2; exit 3`,
      sh`false; printf %s "$x$PWD$#"; cat`,
      sh`if then`,
      sh`kill 0`,
      sh`sleep 600 & echo >/dev/stderr left`,
    ]);
    expect(results).toEqual([
      { code: 3, stdout: "a\0b\n\n", stderr: "e" },
      { code: 0, stdout: "/0", stderr: "" },
      { code: 2, stdout: "", stderr: expect.stringContaining("syntax error") },
      { code: 143, stdout: "", stderr: "" },
      { code: 0, stdout: "", stderr: "left\n" },
    ]);
  });

  test("scripts get the same environment whatever the login and sudo set", async () => {
    const script = sh`echo "$EUID $(umask) $LC_ALL $KUBEBED_USER [$https_proxy] $KUBEBED_LOGIN_HTTPS_PROXY"
      echo "$KUBEBED_CONNECTION"; command -v sshd`;
    const [first, connection, program] = (await run(script)).stdout.split("\n");
    expect(first).toBe("0 0022 C noisy [] http://me:pw@proxy.test:3128");
    expect(connection).toMatch(new RegExp(`^127.0.0.1 \\d+ 127.0.0.1 ${sshd.port}$`));
    expect(program).toMatch(/sbin\/sshd$/);
  });

  test("a hung script gets 124 and holds up neither the next script nor another request", async () => {
    const slow = shell.request([sh`echo so far; timeout 601 sleep 601`, sh`echo next`], 2);
    expect(await Promise.race([slow, run(sh`echo other`)])).toMatchObject({ stdout: "other\n" });
    expect(await slow).toMatchObject([
      { code: 124, stdout: "so far\n" },
      { code: 0, stdout: "next\n" },
    ]);
    expect(await running("sleep\x00601")).toBe(false);
  });

  test("megabytes from overlapping requests and jobs arrive whole", async () => {
    const script = (n) => sh`head -n 200000 < <(yes ${`é€😀 ${n}`})`;
    const results = await Promise.all([run(script(0)), run(script(1)), shell.job(script(2), limit)]);
    expect(results.map(({ stdout }, n) => stdout === `é€😀 ${n}\n`.repeat(200000))).toEqual([true, true, true]);
  });

  test.each([10, 5000])("scripts of %i letters keep their bounds, whatever they hold", async (size) => {
    const texts = ["é".repeat(size), "1 2:3", "", "ends in newlines\n\n"];
    const results = await shell.request(
      texts.map(
        (text) => sh`printf %s ${text}
`,
      ),
    );
    expect(results.map(({ stdout }) => stdout)).toEqual(texts);
  });

  test("hostile text survives quoting, the channel and bash", async () => {
    const hostile = fc.constantFrom(..."'\"\\$`!\n\r\t *?~#;&|(){}%\x01\x7f", "$(id)", "'\\''", "-n");
    const text = fc.string({ unit: fc.oneof(hostile, fc.string({ unit: "binary", maxLength: 2 })) });
    const words = fc.array(
      text.map((word) => word.replaceAll("\0", "")),
      { minLength: 1 },
    );
    const property = fc.asyncProperty(words, async (given) => {
      const script = sh`printf '%s\0' ${given}`;
      for (const { stdout } of await Promise.all([run(script), shell.job(script, limit)])) {
        expect(stdout.split("\0").slice(0, -1)).toEqual(given);
      }
    });
    await fc.assert(property, { seed: 6, numRuns: 60 });
  });

  test("a job keeps both streams in order and stops at the first failure", async () => {
    const lines = [];
    const script = sh`echo a; echo b >/dev/stderr; printf c; (exit 7) | cat; echo never`;
    const result = await shell.job(script, { ...limit, onLine: (line) => lines.push(line) });
    expect([result, lines]).toEqual([{ code: 7, stdout: "a\nb\nc", stderr: "" }, ["a", "b", "c"]]);
  });

  test("a daemon that a job leaves holds neither the job nor the lock", async () => {
    const other = await another();
    await other.lease("first");
    expect(await other.job(sh`sleep 602 & echo started`, limit)).toMatchObject({ code: 0, stdout: "started\n" });
    await other.close();
    await lockIsFreed();
    expect(await running("sleep\x00602")).toBe(true);
  });

  test("a time limit ends a job's children, also those that ignore SIGTERM", async () => {
    const script = sh`(trap '' TERM; sleep 603) & timeout 603 sleep 603`;
    expect((await shell.job(script, { timeoutSeconds: 0.5 })).code).toBe(124);
    await eventually(async () => expect(await running("sleep\x00603")).toBe(false));
  });

  test("an abort ends a job, also right after it was sent", async () => {
    const stop = new AbortController();
    const { ended } = await begin(shell, sh`echo up; sleep 604`, { signal: stop.signal });
    const fresh = shell.job(sh`sleep 604`, { ...limit, signal: stop.signal });
    stop.abort();
    expect([(await ended).code, (await fresh).code]).toEqual([130, 130]);
    expect(await running("sleep\x00604")).toBe(false);
  });

  test("a job that is cut off in transit does not run in part", async () => {
    const { relay, other } = await relayed();
    await other.lease("first");
    relay.cutAfter(300_000);
    const job = other.job(sh`touch /run/half\n: ${"x".repeat(8_000_000)}`, limit);
    await expect(job).rejects.toMatchObject({ kind: "unreachable" });
    await lockIsFreed();
    expect((await run(sh`test -e /run/half`)).code).toBe(1);
  });

  test("a job that stalls in transit does not run in part, and the lock is freed", async () => {
    const { relay, other } = await relayed({}, { silenceSeconds: 1 });
    await other.lease("first");
    relay.silenceAfter(300_000);
    other.job(sh`touch /run/half\n: ${"x".repeat(8_000_000)}`, limit).catch(() => {});
    await lockIsFreed();
    expect((await run(sh`test -e /run/half`)).code).toBe(1);
  });

  test("a request without stderr keeps its codes and its limit", async () => {
    const scripts = [sh`echo out; seq 100000 >&2; exit 3`, sh`sleep 606`, sh`kill -KILL $BASHPID`];
    expect(await shell.request(scripts, 1, { stderr: false })).toEqual([
      { code: 3, stdout: "out\n", stderr: "" },
      { code: 124, stdout: "", stderr: "" },
      { code: 137, stdout: "", stderr: "" },
    ]);
  });

  test.each(["stdout", "stderr"])("a script that prints without end on %s is ended at the limit", async (stream) => {
    const endless = stream === "stdout" ? sh`yes 607` : sh`yes 607 >&2`;
    await expect(shell.request([endless], 600, { mostBytes: 1 << 20 })).rejects.toMatchObject({
      problems: [{ code: "too-much-output", cause: expect.stringContaining(`1 MB on ${stream}`) }],
    });
    await eventually(async () => expect(await running("yes\x00607")).toBe(false));
    expect(await shell.request([sh`echo few`], 600, { mostBytes: 1 << 20 })).toMatchObject([{ stdout: "few\n" }]);
  });

  test("uploads arrive whole and private, and go with the shell", async () => {
    const other = await another();
    const parts = [randomBytes(3_000_001), randomBytes(5), randomBytes(4_000_000)];
    const stream = (async function* () {
      yield* parts;
    })();
    const paths = await Promise.all([stream, Buffer.from("secret"), Buffer.alloc(0)].map((c) => other.upload(c)));
    expect(paths[0]).toMatch(/^\/var\/tmp\//);
    const sum = createHash("sha256").update(Buffer.concat(parts)).digest("hex");
    const { stdout } = await run(sh`sha256sum <${paths[0]}; stat -c '%a %U %s' ${paths.slice(1)}`);
    expect(stdout).toBe(`${sum}  -\n600 root 6\n600 root 0\n`);
    await other.close();
    await eventually(async () => expect((await run(sh`ls ${paths}`)).stdout).toBe(""));
  });

  test("an upload to a full disk fails by name and leaves the shell working", async () => {
    await run(sh`fallocate -l 148M /var/tmp/filler`);
    onTestFinished(() => run(sh`rm /var/tmp/filler`));
    await expect(shell.upload(Buffer.alloc(9_000_000))).rejects.toThrow("No space left on device in /var/tmp");
    expect((await run(sh`echo fine`)).stdout).toBe("fine\n");
  });

  test("the files of a shell that was killed are removed by the next run", async () => {
    const other = await another();
    const path = await other.upload(Buffer.from("secret"));
    await expect(other.request([sh`kill -KILL $$; sleep 20`])).rejects.toMatchObject({ kind: "unreachable" });
    await lockIsFreed();
    await eventually(async () => expect((await run(sh`test -e ${path}`)).code).toBe(1));
  });

  test("a second run is told who holds the lock, until it is given back", async () => {
    const other = await another();
    expect(await other.lease("ci job 7, 'é'")).toEqual({ held: true });
    expect(await shell.lease("me")).toEqual({ held: false, holder: "ci job 7, 'é'", orphan: false });
    await other.release();
    expect(await shell.lease("me")).toEqual({ held: true });
    await shell.release();
  });

  test.each([
    ["the connection drops", "plain", ({ relay }) => relay.cut()],
    ["the connection drops under requiretty", "ttyasked", ({ relay }) => relay.cut()],
    ["the shell is closed", "plain", ({ other }) => other.close()],
  ])("when %s, a job runs on and holds the lock as an orphan", async (_, user, end) => {
    const opened = await relayed({ user, becomePassword: password });
    await opened.other.lease("first");
    const script = sh`echo up; until rm /run/go; do sleep 0.05; done; seq 50000; touch /run/finished`;
    const { ended } = await begin(opened.other, script);
    await end(opened);
    expect(await shell.lease("next")).toEqual({ held: false, holder: "first", orphan: true });
    expect(await ended).toMatchObject({ kind: "unreachable" });
    await run(sh`touch /run/go`);
    await lockIsFreed();
    expect((await run(sh`rm /run/finished`)).code).toBe(0);
  });

  test("when heartbeats stop, the lock is freed although output is stuck on its way", async () => {
    const { relay, other } = await relayed({}, { silenceSeconds: 2 });
    await other.lease("first");
    await begin(other, sh`echo up; sleep 0.5; seq 2000000; sleep 605`, { timeoutSeconds: 3 });
    relay.silence();
    await lockIsFreed();
    expect(await running("sleep\x00605")).toBe(false);
  });

  test("heartbeats keep an idle shell alive", async () => {
    const other = await another({}, { silenceSeconds: 2 });
    expect((await other.job(sh`sleep 3`, limit)).code).toBe(0);
  });

  test("without become, it is the login user's shell", async () => {
    const other = await another({ user: "outsider" }, { become: false });
    const path = await other.upload(Buffer.from("mine"));
    expect((await other.job(sh`id -un; cat ${path}`, limit)).stdout).toBe("outsider\nmine");
  });
});
