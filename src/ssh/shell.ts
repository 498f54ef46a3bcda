import type { Duplex } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { hostPort } from "../core/net.js";
import { KubebedError } from "../core/problem.js";
import type { Script } from "../core/script.js";
import type { JobOptions, LeaseState, Result, Shell, Streams } from "../core/shell.js";
import { type Forward, isForbidden, within } from "./dial.js";
import { driver, type LoginEnvironment } from "./driver.js";
import { type Frame, frameReader, splitResults } from "./frames.js";

const pieceBytes = 1 << 20;
const piecesInFlight = 4;
/** How long past a script's own limit the host may take to say that it ran out. */
const graceSeconds = 60;
const dialSeconds = 30;

export interface Line {
  channel: Duplex;
  mark: string;
  login: LoginEnvironment;
  name: string;
  reached: Shell["reached"];
  /** How long the host waits for a heartbeat before it gives the client up. */
  silenceSeconds: number;
  forward: Forward;
  lost(cause: string): KubebedError;
  hangUp(): void;
}

async function* pieces(content: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  let held: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of content) {
    for (let start = 0; start < chunk.length; ) {
      const part = chunk.subarray(start, start + pieceBytes - size);
      held.push(part);
      start += part.length;
      size += part.length;
      if (size < pieceBytes) continue;
      yield Buffer.concat(held);
      held = [];
      size = 0;
    }
  }
  yield Buffer.concat(held);
}

function textOf({ text }: Script): string {
  if (text.includes("\0")) throw new RangeError("A script cannot hold a NUL character.");
  return text;
}

function cannotDial(host: string, address: string, error: Error): KubebedError {
  const what = `Cannot connect to ${address} through ${host}.`;
  if (isForbidden(error)) {
    return new KubebedError("blocked", {
      code: "forwarding-forbidden",
      host,
      what,
      cause: "its sshd does not forward connections for this login.",
      next: "Set AllowTcpForwarding yes in the host's sshd_config. DisableForwarding, PermitOpen and a key's restrict option forbid it too.",
    });
  }
  return new KubebedError("failed", {
    code: "dial-failed",
    host,
    what,
    cause: `${error.message.replace(/^.*open fail\w+: /, "").toLowerCase()}.`,
    next: "Check that something listens there, and that the host can reach it.",
  });
}

const tooMuch = (host: string, stream: string, bytes: number): KubebedError =>
  new KubebedError("failed", {
    code: "too-much-output",
    host,
    what: `The command was ended on ${host}.`,
    cause: `it printed over ${bytes / 2 ** 20} MB on ${stream}, and its output is held in memory until it ends.`,
    next: `Send the output to a file there, or stream it: kubebed ssh ${host} -- COMMAND`,
  });

/** The client's side of the driver. */
export class RemoteShell implements Shell {
  readonly reached: Shell["reached"];
  readonly #line: Line;
  readonly #calls = new Map<number, { onFrame(frame: Frame): void; fail(error: unknown): void }>();
  readonly #heartbeat: NodeJS.Timeout;
  #lastId = 0;
  #ended: KubebedError | undefined;

  constructor(line: Line) {
    this.#line = line;
    this.reached = line.reached;
    const { channel, mark, login, silenceSeconds } = line;
    const read = frameReader(mark, (frame) => {
      if (frame.kind === "gone") this.#end("the shell on the host ended; it was killed, or heard no heartbeat.");
      else this.#calls.get(frame.id)?.onFrame(frame);
    });
    channel.on("data", read);
    channel.once("close", () => this.#end("the connection dropped, or the host went down."));
    const { text } = driver(mark, login, silenceSeconds);
    channel.write(`${Buffer.byteLength(text)}\n${text}`);
    this.#heartbeat = setInterval(() => channel.write("  \n"), (silenceSeconds * 1000) / 10).unref();
  }

  async request(
    scripts: readonly Script[],
    timeoutSeconds = 30,
    { stderr = true, mostBytes }: Streams = {},
  ): Promise<Result[]> {
    if (scripts.length === 0) return [];
    const streams = new Map<string, Buffer>(stderr ? [] : [["stderr", Buffer.alloc(0)]]);
    const texts = scripts.map(textOf);
    const body = `${texts.map((text) => Buffer.byteLength(text)).join(" ")}:${texts.join("")}`;
    const answer = this.#call("request", timeoutSeconds * scripts.length, ({ kind, body }) => {
      const [output, errors] = [streams.set(kind, body).get("stdout"), streams.get("stderr")];
      if (mostBytes && (body.length * 3) / 4 >= mostBytes) throw tooMuch(this.#line.name, kind, mostBytes);
      return output && errors && splitResults(this.#line.mark, output, errors);
    });
    this.#send(
      stderr ? "request" : "ask",
      answer.id,
      `${Math.ceil(Number(seconds(timeoutSeconds)) * 100)}:${mostBytes ?? ""}`,
      body,
    );
    const results = await answer.value;
    if (results.length === scripts.length) return results;
    throw this.#failure("request", "the shell that ran the scripts was killed, perhaps for lack of memory");
  }

  async job(script: Script, { timeoutSeconds, onLine, signal }: JobOptions): Promise<Result> {
    if (signal?.aborted) return { code: 130, stdout: "", stderr: "" };
    const body = textOf(script);
    const decoder = new StringDecoder();
    let stdout = "";
    let partial = "";
    const take = (text: string) => {
      stdout += text;
      const lines = text.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) onLine?.(line);
    };
    const answer = this.#call("job", timeoutSeconds, ({ kind, body }) => {
      if (kind !== "done") return void take(decoder.write(body) + (kind === "output-nul" ? `${decoder.end()}\0` : ""));
      take(decoder.end());
      if (partial) onLine?.(partial);
      return { code: Number(body.toString()), stdout, stderr: "" };
    });
    this.#send("job", answer.id, seconds(timeoutSeconds), body);
    const abort = () => this.#send("abort", answer.id, "-", "");
    signal?.addEventListener("abort", abort);
    return answer.value.finally(() => signal?.removeEventListener("abort", abort));
  }

  async upload(content: Uint8Array | AsyncIterable<Uint8Array>): Promise<string> {
    const whole = content instanceof Uint8Array;
    // Small uploads are often secrets, which are better kept off the disk.
    const place = whole && content.length < pieceBytes ? "memory" : "disk";
    const file = ++this.#lastId;
    const sent: Promise<string>[] = [];
    for await (const piece of pieces(whole ? [content] : content)) {
      if (sent.length === piecesInFlight) await sent.shift();
      const answer = this.#call("upload", this.#line.silenceSeconds * 10, ({ body }) => body.toString());
      // A failure is thrown when its piece is awaited, which may be after it happens.
      answer.value.catch(() => {});
      sent.push(answer.value);
      this.#send("put", answer.id, `${place}:${file}`, piece);
    }
    return (await Promise.all(sent))[0] ?? "";
  }

  async dial(host: string, port: number): Promise<Duplex> {
    if (this.#ended) throw this.#ended;
    try {
      return await within(dialSeconds, this.#line.forward(host, port));
    } catch (error) {
      throw this.#ended ?? cannotDial(this.#line.name, hostPort(host, port), error as Error);
    }
  }

  async lease(holder: string): Promise<LeaseState> {
    const answer = await this.#ask("lock", holder.replaceAll("\0", ""));
    if (answer === "held") return { held: true };
    const [version, state, ...words] = answer.split(" ");
    if (Number(version) > 1) return { held: false, holder: `a newer kubebed (lock format ${version})`, orphan: false };
    return { held: false, holder: words.join(" ") || "another run", orphan: state === "orphan" };
  }

  async release(): Promise<void> {
    await this.#ask("unlock", "");
  }

  async close(): Promise<void> {
    this.#end("kubebed closed the connection.");
  }

  #ask(verb: string, body: string): Promise<string> {
    const answer = this.#call(verb, 0, (frame) => frame.body.toString());
    this.#send(verb, answer.id, "-", body);
    return answer.value;
  }

  /** Waits for frames with a new id, until `read` makes a value of them. */
  #call<T>(what: string, limitSeconds: number, read: (frame: Frame) => T | undefined) {
    const id = ++this.#lastId;
    const { silenceSeconds } = this.#line;
    let timer: NodeJS.Timeout | undefined;
    const value = new Promise<T>((resolve, reject) => {
      if (this.#ended) return reject(this.#ended);
      const wait = Math.min((limitSeconds + graceSeconds + silenceSeconds) * 1000, 2 ** 31 - 1);
      timer = setTimeout(() => this.#end(`the host did not answer the ${what} within its time limit.`), wait);
      const onFrame = (frame: Frame) => {
        timer?.refresh();
        try {
          if (frame.kind === "failed") throw this.#failure(what, frame.body.toString());
          const result = read(frame);
          if (result !== undefined) resolve(result);
        } catch (error) {
          reject(error);
        }
      };
      this.#calls.set(id, { onFrame, fail: reject });
    }).finally(() => {
      clearTimeout(timer);
      this.#calls.delete(id);
    });
    return { id, value };
  }

  #send(verb: string, id: number, argument: string, body: string | Buffer): void {
    if (this.#ended) return;
    const bytes = typeof body === "string" ? Buffer.from(body) : body;
    this.#line.channel.write(Buffer.concat([Buffer.from(`  ${verb} ${id} ${argument} ${bytes.length}\n`), bytes]));
  }

  #failure(what: string, cause: string): KubebedError {
    const host = this.#line.name;
    return new KubebedError("failed", {
      code: `${what}-failed`,
      host,
      what: `The ${what} failed on ${host}.`,
      cause: `${cause}.`,
      next: `kubebed ssh ${host} -- df -h /run /var/tmp`,
    });
  }

  #end(cause: string): void {
    if (this.#ended) return;
    this.#ended = this.#line.lost(cause);
    clearInterval(this.#heartbeat);
    for (const call of this.#calls.values()) call.fail(this.#ended);
    this.#line.hangUp();
  }
}

/** A limit as bash's `read -t` takes it, where 0 would mean something else. */
function seconds(limit: number): string {
  return Math.min(Math.max(limit, 0.001), 2_000_000).toFixed(3);
}
