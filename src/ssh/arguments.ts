import { describeOrigin, type Origin } from "../core/inventory.js";
import type { SshTarget } from "../core/shell.js";
import { parseSetting, type Setting } from "./config-file.js";
import { badSshInput } from "./failure.js";

const flagsWithValue = "BDEFIJLOPQRSWbceilmopw";
const keywords: Record<string, string> = { i: "identityfile", J: "proxyjump", l: "user", p: "port", P: "tag" };

export function literal(keyword: string, value: string | number | undefined, source: string): Setting[] {
  return value === undefined ? [] : [{ keyword, words: [String(value)], raw: String(value), source }];
}

/** A target as the settings of an ssh command line. Its own fields come before its arguments, as in Ansible. */
export function givenSettings(target: SshTarget): { given: Setting[]; configFile?: string } {
  const { origins = {} } = target;
  const at = (name: string, origin?: Origin) => (origin ? `${name} at ${describeOrigin(origin)}` : "");
  const given = [
    ...literal("port", target.port, at("ansible_port", origins.port)),
    ...literal("user", target.user, at("ansible_user", origins.user)),
    ...(target.identityFiles ?? []).flatMap((file) =>
      literal("identityfile", file.replaceAll("%", "%%"), at("ansible_ssh_private_key_file", origins.identityFiles)),
    ),
  ];
  const where = `in ${at("the SSH arguments", origins.sshArgs) || "the SSH arguments"}`;
  const refuse = (cause: string) =>
    badSshInput(
      `Cannot read a word ${where} for ${target.name}.`,
      cause,
      `Write options as -o Name=value or -o "Name=two words".`,
    );
  const words = [...(target.sshArgs ?? [])];
  let configFile: string | undefined;
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (!word.startsWith("-")) throw refuse(`${JSON.stringify(word)} is not an option of ssh.`);
    const [, flag, attached] = new RegExp(`([${flagsWithValue}])(.*)`, "s").exec(word) ?? [];
    if (!flag) continue;
    const value = attached || words.shift();
    if (value === undefined) throw refuse(`-${flag} has no value.`);
    if (flag === "F") configFile = value;
    const setting = flag === "o" ? parseSetting(value, where) : undefined;
    if (setting) given.push(setting);
    if (keywords[flag]) given.push(...literal(keywords[flag], value, `-${flag} ${where}`));
  }
  return { given, configFile };
}
