// Cases for sending only the layers that a node lacks, on a running cluster with the host w1.
import { join } from "node:path";
import { expect, test } from "vitest";
import { quote } from "../../src/core/script.js";
import { dockerFiles, layeredImage, tarOf, writeArchive } from "../commands/archives.js";
import { full } from "./bed.js";

export function layerCases(bed) {
  const base = tarOf({ "base.txt": "base", filler: "x".repeat(1 << 20) });
  const shim = "/usr/local/sbin/ctr";

  /** Sends an image with a new top layer. It gives for each import whether the base was in it, and the image's texts. */
  async function send(top, words, { vanishes = false } = {}) {
    const image = layeredImage([base, tarOf({ "top.txt": top })]);
    writeArchive(join(bed.dir, "layers.tar"), dockerFiles(image, ["layers:1"]));
    const script = `#!/bin/bash
PATH=\${PATH#*:}
[[ $* == *' import '*' -' ]] || exec ctr "$@"
if ${vanishes} && [[ ! -e /run/sizes ]]; then ctr -n k8s.io content rm ${image.digests[0]}; fi
cat >/run/sent; stat -c %s /run/sent >>/run/sizes; exec ctr "$@" </run/sent`;
    await bed.on("w1", `rm -f /run/sizes; install -m 755 <(echo ${quote(script)}) ${shim}`);
    await bed.must(...words, "--limit", "w1").finally(() => bed.on("w1", `rm ${shim}`));
    const look = `cd $(mktemp -d); ctr -n k8s.io images export --local image.tar docker.io/library/layers:1; tar -xf image.tar
      for blob in blobs/sha256/*; do tar -xf $blob 2>/dev/null || true; done; cat /run/sizes base.txt top.txt`;
    const said = (await bed.on("w1", look)).split("\n");
    return { texts: said.pop(), withBase: said.map((size) => Number(size) > base.length) };
  }

  const load = ["load", "layers.tar"];

  test("load sends a layer once, and again if it vanishes before the import", async () => {
    expect(await send("1", load)).toEqual({ withBase: [true], texts: "base1" });
    expect(await send("2", load)).toEqual({ withBase: [false], texts: "base2" });
    expect(await send("3", load, { vanishes: true })).toEqual({ withBase: [false, true], texts: "base3" });
  });

  test.runIf(full)("so does up for images, also where containerd has discarded a layer that it unpacked", async () => {
    const up = ["up", "-e", "images=layers.tar"];
    expect(await send("4", up)).toEqual({ withBase: [false], texts: "base4" });
    expect(await send("5", up, { vanishes: true })).toEqual({ withBase: [false, true], texts: "base5" });
    await bed.on("w1", `ctr -n k8s.io content rm ${layeredImage([base]).digests[0]}`);
    expect(await send("6", up)).toEqual({ withBase: [true], texts: "base6" });
  });
}
