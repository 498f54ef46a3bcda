// Stands in for node:timers/promises, which vitest's fake clock does not reach.
function sleep(ms, value, { signal } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    setTimeout(resolve, ms, value);
    signal?.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}

export { sleep as setTimeout };
