#!/usr/bin/env node
import { parse } from "./parse.js";

// A reader that leaves early, such as `head`, must not stop a run halfway through a host's change.
for (const stream of [process.stdout, process.stderr])
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") throw error;
  });

const invocation = await parse(process.argv.slice(2));
if (invocation) await (await import("./execute.js")).execute(invocation);
