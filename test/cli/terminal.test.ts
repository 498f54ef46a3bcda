import { execFileSync } from "node:child_process";
import { join as joinPath } from "node:path";
import { join } from "shlex";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { lacks, scratchFolders, scriptedCli } from "./process.js";

const scratch = scratchFolders();

/** Runs a scene in an 80 by 24 terminal, on a tmux server of its own. */
function terminal(variables, args) {
  const socket = joinPath(scratch(), "tmux");
  const tmux = (...words) =>
    execFileSync("tmux", ["-u", "-S", socket, "-f", "/dev/null", ...words], { encoding: "utf8" });
  const line = `trap : INT; ${variables} ${join([process.execPath, ...scriptedCli, ...args])}; echo "exit $?"; sleep 100`;
  tmux("new-session", "-d", "-x", "80", "-y", "24", "bash", "-c", line);
  onTestFinished(() => tmux("kill-server"));
  const screen = (...flags) => tmux("capture-pane", "-p", "-S", "-", ...flags).trim();
  return {
    screen,
    type: (...keys) => tmux("send-keys", ...keys),
    shows: (pattern) => vi.waitFor(() => expect(screen()).toMatch(pattern), 60_000),
  };
}

describe.skipIf(lacks("tmux"))("on a terminal (needs tmux)", () => {
  test("the question stands alone, and 30 hosts leave one line each and no stale row", async () => {
    const { screen, type, shows } = terminal("SCENE=hosts HOSTS=30 NO_COLOR=1", ["up"]);
    await shows(/^Erase it\? \[y\/N\]$/);
    type("y", "Enter");
    await shows(/exit 0/);
    expect(screen().match(/^✔ node\d+ +2 changed/gm)).toHaveLength(30);
    expect(screen().match(/Mind this/g)).toHaveLength(1);
    expect(screen()).not.toContain("install");
    expect(screen("-e")).not.toContain("\x1b[");
  });

  test.each([
    ["Enter", 2],
    ["C-d", 2],
    ["C-c", 130],
  ])("%s at the question refuses", async (key, code) => {
    const { type, shows } = terminal("SCENE=asks", ["reset"]);
    await shows(/Erase it/);
    type(key);
    await shows(new RegExp(`exit ${code}$`));
  });

  test("a password is not echoed", async () => {
    const { screen, type, shows } = terminal("SCENE=passwords", ["up", "-K", "--json"]);
    await shows(/sudo password:/);
    type("hunter2", "Enter");
    await shows(/exit 0/);
    expect(screen()).toMatch(/^sudo password:\n\{[\s\S]*"hunter2"/);
  });
});
