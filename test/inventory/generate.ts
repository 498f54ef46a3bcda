import fc from "fast-check";
import { encrypt, type Files, vaultScalar } from "./fixtures.js";

const words = (text: string) => text.trim().split(/\s+/);

const numbers = words(`0 7 -3 +4 00 010 08 0644 0o17 0x1F 0b11 1_000 1__0 1.30 1.30.2 .5 5. -.5 1e3 1.5e+3 1.5e3 01.5
  4:30 1:2:3.5 4:75 10.0.0.1 10.0.0.0/8 2024-03-09 2024-03-09T10:11:12Z 2024-3-9t1:02:03.50-5 80,443 v1.34`);
const plain = [
  ...numbers,
  ...words("True true TRUE False None null ~ yes No on OFF y n café a#b a=b /x/y constructor"),
];
const pythonPieces = [...words(`[ ] ( ) , , ' ' " 1 2.50 a - # \\ \\n : True None r u _ . 0`), " "];
const pythonValues = [
  ...plain,
  ...[
    "",
    "a b",
    "'a b'",
    '"1.30"',
    "1 # note",
    "a # note",
    "'a' \"b\"",
    "r'\\n'",
    "'\\x41\\u00e9\\101\\q'",
    "'C:\\Users'",
  ],
  ...["[1, 'a', [None]]", "['a',]", "(1)", "(1,)", "()", "{}", "[,]", "{'a': 1, 2: [True]}", '{"a": true}', "{'a'}"],
  ...["{{ other }}", "{{ a | default('b') }}/c", "- 1", "'''it's'''", "$'a'", "...", "1 2"],
];
const yamlValues = [
  ...plain,
  ...[
    "",
    "a b # note",
    "'1.30'",
    '"a\\tb\\u00e9"',
    "'it''s'",
    '"{{ other }}"',
    "!!str 010",
    "!!int '7'",
    "!unsafe '{{ a }}'",
  ],
  ...["[1, yes, 'no', [~]]", "{a: 1, b: {c: 0644}}", "{1: a, 22: b}", "{}", "[]", "{a, b: }", "http://a:1/b"],
];
const variableNames = words(
  "alpha beta gamma delta ansible_host ansible_port ansible_user __proto__ constructor role_name",
);
const groupNames = words("web db Zone kube-node etcd k8s_cluster été toString a.b");
const hostEntries = words(`n1 n2 n3 n4 n[1:3] n[01:03] n[:1] r[a:c] r[y:B] x[0:6:3]-[a:b] n1:2201 m[1:2]:2202 db
  a.example 192.0.2.[1:2] 192.0.2.9:22 2001:db8::1 [2001:db8::2]:2203 2001:db8::[a:b] hôte bad_:22 valueOf n[3:1]`);

/** Writes a random project: several sources that share hosts, groups and variable names. */
export function generate(draw: fc.GeneratorValue) {
  const upTo = (max: number) => draw(fc.nat, { max });
  const pick = <T>(list: T[]) => list[upTo(list.length - 1)];
  const some = <T>(list: T[], most: number) => [...new Set(Array.from({ length: upTo(most) }, () => pick(list)))];
  let serial = 0;
  // Shared names exercise precedence; fresh ones keep each value visible.
  const names = (most: number) => [
    ...some(variableNames, most),
    ...Array.from({ length: upTo(most) }, () => `v${serial++}`),
  ];
  // Children come later in the list than their parents, so there is no cycle.
  const childrenOf = (group: string) =>
    group === "all"
      ? some(groupNames, 3)
      : some(groupNames, 3).filter((child) => groupNames.indexOf(child) > groupNames.indexOf(group));

  // Ansible mistakes a host that is only in `all` for the group of the same name, and moves that under `ungrouped`.
  const hostsOf = (group: string) =>
    some(hostEntries, 3).map((host) => (group === "all" && host === "db" ? "lone" : host));

  const python = () =>
    upTo(3) ? pick(pythonValues) : Array.from({ length: 1 + upTo(4) }, () => pick(pythonPieces)).join("");
  const shellWord = (text: string) => {
    const forms = [`"${text.replace(/["\\]/g, "\\$&")}"`, `'${text.replaceAll("'", `'"'"'`)}'`];
    return pick(/[\s'"\\]/.test(text) ? forms : [text, text, ...forms]);
  };
  const hostLine = (host: string) =>
    [host, ...names(3).map((name) => `${name}=${shellWord(python())}`)].join(pick([" ", "\t", "   "])) +
    pick(["", " ", " # it's"]);

  function ini(): string {
    const sections = new Set(["all", ...some(groupNames, 6)]);
    const blocks: string[][] = [];
    for (const group of sections) {
      const children = childrenOf(group);
      for (const child of children) sections.add(child);
      const vars = names(5).map((name) => `${name}${pick(["=", " = "])}${python()}`);
      if (!upTo(3)) vars.push(`ansible_group_priority=${upTo(3)}`);
      blocks.push([`[${group}]${pick(["", " # note"])}`, ...hostsOf(group).map(hostLine), pick(["", "; note"])]);
      blocks.push([`[${group}:children]`, ...children], [`[${group}:vars]`, ...vars]);
    }
    return [...some(hostEntries, 2).map(hostLine), ...blocks.flat()].join(pick(["\n", "\r\n"]));
  }

  function yamlVars(indent: string, anchors: string[]): string[] {
    const lines = names(4).map((name) => {
      const block = [
        `|\n${indent}  one\n${indent}   two`,
        `>-\n${indent}  one\n${indent}  two`,
        `\n${indent}- 1\n${indent}- a: on`,
      ];
      if (!upTo(30)) return `${indent}${name}: ${vaultScalar("hidden", "sesame", `${indent}  `)}`;
      return `${indent}${name}: ${pick(upTo(8) ? yamlValues : block)}`;
    });
    const merged = some(anchors, anchors.length ? 2 : 0).map((anchor) => `*${anchor}`);
    if (merged.length)
      lines.splice(upTo(lines.length), 0, `${indent}<<: ${merged[1] ? `[${merged.join(", ")}]` : merged[0]}`);
    return lines;
  }

  function yaml(): string {
    const anchors: string[] = [];
    const mapOfVars = (key: string, indent: string) => {
      const lines = yamlVars(`${indent}  `, anchors);
      if (!lines.length) return [`${indent}${key}:`];
      anchors.push(`a${serial++}`);
      return [`${indent}${key}: &${anchors.at(-1)}`, ...lines];
    };
    const group = (name: string, indent: string): string[] => [
      `${indent}${name}:`,
      ...some(["hosts", "hosts", "vars", "children"], 5).flatMap((key) => {
        if (key === "vars") return mapOfVars(key, `${indent}  `);
        const inner = `${indent}    `;
        const body =
          key === "hosts"
            ? hostsOf(name).flatMap((host) => mapOfVars(`"${host}"`, inner))
            : childrenOf(name).flatMap((child) => group(child, inner));
        return [`${indent}  ${key}:`, ...body];
      }),
    ];
    return `${pick(["", "---\n"])}${["all", ...some(groupNames, 3)].flatMap((name) => group(name, "")).join("\n")}\n`;
  }

  const jsonVars = () =>
    Object.fromEntries(names(3).map((name) => [name, pick([1, 1e21, 0.5, "010", "yes", null, [true], { a: "é" }])]));
  function script(): string {
    const hosts = ["n1", "n2", "s1", "s[1:2]"];
    const groups = some(groupNames, 3).map((name) => [
      name,
      { hosts: some(hosts, 3), vars: jsonVars(), children: childrenOf(name) },
    ]);
    const _meta = { hostvars: Object.fromEntries(hosts.map((host) => [host, jsonVars()])) };
    return `#!/bin/sh\ncat <<'END'\n${JSON.stringify({ ...Object.fromEntries(groups), _meta })}\nEND\n`;
  }
  const json = () =>
    JSON.stringify(
      { [pick(groupNames)]: { hosts: { [pick(hostEntries)]: jsonVars() }, vars: jsonVars() } },
      null,
      pick([0, 2, "\t"]),
    );

  const files: Files = {
    password: "sesame\n",
    "a/hosts.ini": ini(),
    "b/10-main.yml": yaml(),
    "b/2-plain": pick([ini, yaml])(),
    "b/more/cloud.json": json(),
    "b/old.bak": "gone\n",
    "c/script": script(),
    "extra.yml": ["from_file: 1", ...yamlVars("", [])].join("\n"),
  };
  for (const root of ["a", "b", "c", "."]) {
    const owners = [
      ...some(["all", "all", "ungrouped", ...groupNames], 6).map((name) => `group_vars/${name}`),
      ...some(["n1", "n2", "db", "a.example", "hôte"], 3).map((name) => `host_vars/${name}`),
    ];
    for (const owner of owners) {
      for (const ending of some([".yml", ".yaml", "/b.yml", "/a", "/sub/c.yaml", "/d.txt"], 3)) {
        const text = `${yamlVars("", []).join("\n")}\n`;
        files[`${root}/${owner}${ending}`] = upTo(9)
          ? text
          : encrypt(text, "sesame", pick(["1.1;AES256", "1.2;AES256;lab"]));
      }
    }
  }

  const terms = [
    ...groupNames,
    ...words("n1 n2 n* *.example r? n[12]* ~n\\d$ ~(web|r) a.b[0:1] a.b[1:] ungrouped all absent"),
  ];
  return {
    files,
    sources: [...new Set([...some(["a/hosts.ini", "b", "c/script", "n2:2204,solo,"], 5), "a/hosts.ini", "b"])],
    extraVars: some(
      [
        "alpha=1 e1='a b'",
        'e2="x=\\"y\\"" e3={{ a | b }}',
        "e4=a\\tb e5=",
        '{"beta": [1.50]}',
        "{gamma: yes}",
        "@extra.yml",
      ],
      2,
    ),
    limit: [pick(["n*", "web", "all"]), ...some(terms, 3).map((term) => pick(["", "", "&", "!"]) + term)].join(
      pick([",", ":", ", "]),
    ),
  };
}
