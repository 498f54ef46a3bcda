// A lab of fake shells. A host's state is a map of words; `read KEY` asks for one, and `set KEY` makes it "done".
import { ok, output } from "../../src/core/decide.js";
import { sh } from "../../src/core/script.js";
import { applyPlan } from "../../src/engine/apply.js";
import { makePlan, showPlan } from "../../src/engine/plan.js";
import { Reader } from "../../src/engine/reader.js";

export const read = (key) => output(sh`read ${key}`);

/** A step that sets its own id, unless that is done. */
export const setting = (id, placement = {}, change = {}) => ({
  id,
  ...placement,
  probes: { value: read(id) },
  decide: ({ value }) =>
    value === "done" ? ok : { kind: "change", summary: `set ${id}`, diff: `+ ${id}`, script: sh`set ${id}`, ...change },
});

export const problem = (code) => ({ code, what: `${code}.`, cause: "a test.", next: "nothing" });

/** `jobs` and `reads` replace the answer for `HOST KEY`. A job that gives nothing succeeds. */
export function lab(lanes, { done = [], jobs = {}, reads = {}, unbuilt = [], ...settings } = {}) {
  const state = new Map(done.map((name) => [name, "done"]));
  const seen = { requests: [], started: [], scripts: [], uploads: [], events: [] };
  const running = new Set();
  const held = new Map();
  const shellOf = (host) => {
    const nameOf = ({ text }) => `${host} ${/(?:read|set) '(.*)'$/.exec(text)[1]}`;
    return {
      async request(scripts) {
        const answer = (name) => ({ code: 0, stdout: state.get(name) ?? "", stderr: "", ...reads[name]?.() });
        const namesIn = ({ text }) => [...text.matchAll(/read '(.*)'$/gm)].map(([, key]) => `${host} ${key}`);
        seen.requests.push(scripts.flatMap(namesIn));
        return scripts.map((script) => {
          // Light probes share a script, and a mark parts their answers.
          const mark = /'%s%d%s' '(.*?)'/.exec(script.text)?.[1];
          if (!mark) return answer(nameOf(script));
          const parts = namesIn(script).map((name) => `${answer(name).stdout}${mark}0${mark}`);
          return { code: 0, stdout: parts.join(""), stderr: "" };
        });
      },
      async job(script, options) {
        const name = nameOf(script);
        seen.started.push(name);
        seen.scripts.push(script.text);
        running.add(name);
        try {
          if (settings.hold) await new Promise((resolve) => held.set(name, resolve));
          const result = await jobs[name]?.(options);
          if (!result) state.set(name, "done");
          return { code: 0, stdout: "", stderr: "", ...result };
        } finally {
          running.delete(name);
        }
      },
      upload: async (content) => `/upload/${seen.uploads.push(`${host} ${content}`)}`,
    };
  };
  const context = {
    reader: new Reader(new Map(Object.keys(lanes).map((host) => [host, shellOf(host)]))),
    emit: (event) => seen.events.push(event),
    open: (path) => `bytes of ${path}`,
    ...settings,
  };
  const planned = () => makePlan(new Map(Object.entries(lanes)), context, new Set(unbuilt));
  return {
    ...seen,
    state,
    plan: async () => showPlan(await planned(), context),
    apply: async () => applyPlan(await planned(), context),
    /** With `hold`: lets the named jobs end, and gives the jobs that run once nothing more can happen. */
    async release(...names) {
      for (const name of names) held.get(name)();
      await settle();
      return [...running].sort();
    },
  };
}

/** The fake shells answer at once, so the engine moves only by turns of the event loop. */
export async function settle() {
  for (let turn = 0; turn < 30; turn++) await new Promise(setImmediate);
}

export const statuses = ({ hosts }) =>
  Object.fromEntries(Object.entries(hosts).map(([host, { steps }]) => [host, steps.map(({ status }) => status)]));
